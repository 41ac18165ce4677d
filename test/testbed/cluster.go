package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	adminUser      = "admin"
	serviceRanges  = "10.96.0.0/16,fd00:96::/112"
	apiServiceIP   = "10.96.0.1"
	startupTimeout = 3 * time.Minute
)

// User is someone the API server knows by a static token.
type User struct {
	Name, Token string
	Groups      []string
}

// ClusterOptions adjusts a control plane. The zero value runs on loopback.
type ClusterOptions struct {
	// Network is where etcd, the API server, kubectl, helm and controllers run.
	Network Network
	// BindAddress is the API server's IP address. Any but loopback is also
	// published as the endpoint of the "kubernetes" Service.
	BindAddress string
	// APIServerFlags come last, so they override single-valued defaults.
	// --authorization-mode replaces the default, RBAC.
	APIServerFlags []string
	// Users are known in addition to the administrator.
	Users []User
	// Audit records requests for Cluster.Requests.
	Audit bool
}

// Cluster is a running etcd and kube-apiserver. Nothing else of Kubernetes
// runs: Deployments make no pods, and a deleted namespace never goes away.
type Cluster struct {
	// Dir holds keys, data and logs until Stop.
	Dir string
	// URL is the API server's address.
	URL string
	// CAFile verifies the API server, and ServiceAccountKeyFile signs its tokens.
	CAFile, ServiceAccountKeyFile string
	// Kubeconfig (a path), AdminToken, Config and Client act as the
	// administrator. Client is not throttled.
	Kubeconfig, AdminToken string
	Config                 *rest.Config
	Client                 kubernetes.Interface

	Network         Network
	Etcd, APIServer *Process

	apiServerFlags []string
	apiServerLog   string
	controllers    atomic.Int64 // Numbers their logs.
	auditLog       string
	auditOffset    atomic.Int64
}

// StartCluster starts a control plane and waits until it is ready. ctx bounds only the start.
func StartCluster(ctx context.Context, options ClusterOptions) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "oxide-ccm-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Dir:                   dir,
		CAFile:                filepath.Join(dir, "apiserver.crt"),
		ServiceAccountKeyFile: filepath.Join(dir, "service-account.key"),
		AdminToken:            rand.Text(),
		Network:               options.Network,
	}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	return c, nil
}

// Stop ends the control plane and removes Dir.
func (c *Cluster) Stop() {
	// The data is about to be deleted, so a graceful shutdown would only take longer.
	for _, process := range []*Process{c.APIServer, c.Etcd} {
		if process != nil {
			process.Kill()
		}
	}
	_ = os.RemoveAll(c.Dir)
}

// StartTool runs a program from hack/tools.sh on the cluster's network, with
// its log in Dir. The caller stops it.
func (c *Cluster) StartTool(name string, args ...string) (*Process, error) {
	program, err := Tool(name)
	if err != nil {
		return nil, err
	}
	// Tests are short of CPU, not of memory.
	env := map[string]string{"GOGC": "300"}
	return Command{Argv: c.Network.Argv(program, args...), Env: env}.Start(c.path(name + ".log"))
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) start(ctx context.Context, options ClusterOptions) error {
	options.BindAddress = cmp.Or(options.BindAddress, loopback)
	if err := c.writeCredentials(options); err != nil {
		return err
	}
	etcdURL, err := c.startEtcd()
	if err != nil {
		return err
	}
	if err := c.startAPIServer(etcdURL, options); err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	return c.awaitReady(ctx)
}

func (c *Cluster) writeCredentials(options ClusterOptions) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(options.BindAddress,
		[]net.IP{net.ParseIP(loopback), net.ParseIP(apiServiceIP)},
		[]string{"localhost", "kubernetes.default.svc"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	var tokens []byte
	admin := User{Name: adminUser, Token: c.AdminToken, Groups: []string{"system:masters"}}
	for uid, user := range append([]User{admin}, options.Users...) {
		tokens = fmt.Appendf(tokens, "%s,%s,%d", user.Token, user.Name, uid)
		if len(user.Groups) > 0 {
			tokens = fmt.Appendf(tokens, ",%q", strings.Join(user.Groups, ","))
		}
		tokens = append(tokens, '\n')
	}
	return errors.Join(
		os.WriteFile(c.CAFile, certificate, 0o600),
		os.WriteFile(c.path("apiserver.key"), key, 0o600),
		os.WriteFile(c.ServiceAccountKeyFile, signingKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), tokens, 0o600),
	)
}

func (c *Cluster) startEtcd() (url string, err error) {
	port, err := FreePort()
	if err != nil {
		return "", err
	}
	url = fmt.Sprintf("http://%s:%d", loopback, port)
	c.Etcd, err = c.StartTool("etcd",
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+url,
		"--advertise-client-urls="+url,
		"--listen-peer-urls=http://"+loopback+":0",
		"--unsafe-no-fsync",
	)
	return url, err
}

func (c *Cluster) startAPIServer(etcdURL string, options ClusterOptions) error {
	port, err := FreePort()
	if err != nil {
		return err
	}
	c.URL = "https://" + net.JoinHostPort(options.BindAddress, strconv.Itoa(port))
	flags := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + options.BindAddress,
		"--advertise-address=" + options.BindAddress,
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + c.CAFile,
		"--tls-private-key-file=" + c.path("apiserver.key"),
		"--token-auth-file=" + c.path("tokens.csv"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.ServiceAccountKeyFile,
		"--service-account-signing-key-file=" + c.ServiceAccountKeyFile,
		"--service-cluster-ip-range=" + serviceRanges,
		// The cache needs progress notifications, which etcd 3.4.16 cannot send.
		"--watch-cache=false",
		// Without the cache, a compaction can end a test's watch with an error.
		"--etcd-compaction-interval=0",
		"--etcd-count-metric-poll-period=0",
	}
	// This flag accumulates when repeated, and a mode may be named only once.
	if !slices.ContainsFunc(options.APIServerFlags, func(flag string) bool {
		return strings.HasPrefix(flag, "--authorization-mode")
	}) {
		flags = append(flags, "--authorization-mode=RBAC")
	}
	if net.ParseIP(options.BindAddress).IsLoopback() {
		flags = append(flags, "--endpoint-reconciler-type=none")
	}
	if options.Audit {
		auditFlags, err := c.enableAudit()
		if err != nil {
			return err
		}
		flags = append(flags, auditFlags...)
	}
	c.apiServerFlags = append(flags, options.APIServerFlags...)
	if c.APIServer, err = c.StartTool("kube-apiserver", c.apiServerFlags...); err == nil {
		c.apiServerLog = c.APIServer.LogFile
	}
	return err
}

// RestartAPIServer kills the API server if it is running, starts it again as it was, and waits until it is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.APIServer.Kill()
	process, err := c.StartTool("kube-apiserver", c.apiServerFlags...)
	if err != nil {
		return err
	}
	c.APIServer = process
	return c.awaitReady(ctx)
}

func (c *Cluster) connect() (err error) {
	c.Config = &rest.Config{
		Host:            c.URL,
		BearerToken:     c.AdminToken,
		TLSClientConfig: rest.TLSClientConfig{CAFile: c.CAFile},
		ContentConfig:   rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		Dial:            c.Network.Dial,
		Proxy:           noProxy,
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubeconfig, err = c.WriteKubeconfig(adminUser, c.AdminToken)
	return err
}

func (c *Cluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	for _, process := range []*Process{c.Etcd, c.APIServer} {
		var stopWatching context.CancelFunc
		ctx, stopWatching = process.Watch(ctx)
		defer stopWatching()
	}
	err := Retry(ctx, "the API server", func(ctx context.Context) error {
		// System namespaces are made in the background, and /readyz does not wait for them.
		for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/kube-node-lease", "/api/v1/namespaces/default"} {
			if err := c.Client.CoreV1().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error(); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w\n%s%s", err, c.Etcd.Tail(tailLines), c.APIServer.Tail(tailLines))
	}
	return err
}
