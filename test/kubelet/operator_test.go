package kubelet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	// release names the Deployment and the Secret too.
	release    = testbed.ChartName
	deployment = "deployment/" + release
	namespace  = metav1.NamespaceSystem

	// patience covers importing an image or starting a pod on a busy machine.
	patience = 3 * time.Minute
)

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// operator does to the cluster what a person would.
type operator struct {
	*netlab.Lab
	controller, standin image
	client              *netlab.Client
}

// kubectl acts in the release's namespace.
func (o *operator) kubectl(args ...string) (testbed.Result, error) {
	return o.Cluster.Kubectl(patient(o.T), append([]string{"--namespace", namespace}, args...)...)
}

func (o *operator) mustKubectl(args ...string) string {
	o.T.Helper()
	return fixture.Must(o.kubectl(args...))(o.T).Stdout
}

func (o *operator) helm(args ...string) string {
	o.T.Helper()
	return fixture.Must(o.Cluster.Helm(patient(o.T), append(args, "--namespace", namespace)...))(o.T).Stdout
}

// deploy runs `helm install` or `helm upgrade`, and waits until the Deployment is 1/1.
func (o *operator) deploy(verb string, flags ...string) {
	o.T.Helper()
	o.helm(append([]string{
		verb, release, fixture.Must(testbed.RepoPath("charts", testbed.ChartName))(o.T),
		"--set-string=deployment.image.name=" + o.controller.name,
		"--set-string=deployment.image.tag=" + o.controller.tag,
		"--set=deployment.imagePullPolicy=Never",
		"--set=settings.firewall.enabled=true",
	}, flags...)...)
	o.mustKubectl("rollout", "status", deployment)
	require.Equal(o.T, "1/1", o.mustKubectl("get", deployment, "--output=jsonpath={.status.readyReplicas}/{.status.replicas}"))
}

// uninstall returns when the release's pod has gone, and can no longer write its lease.
// Helm 4.2's --wait can return sooner.
func (o *operator) uninstall() {
	o.T.Helper()
	o.helm("uninstall", release)
	o.awaitPods(0)
}

// followNotes runs the kubectl command in the release's notes that has this verb, as printed.
func (o *operator) followNotes(verb string) (testbed.Result, error) {
	o.T.Helper()
	notes := o.helm("get", "notes", release)
	command := regexp.MustCompile(`kubectl -n \S+ ` + verb + ` (.*\\\n)*.*`).FindString(notes)
	require.NotEmpty(o.T, command, notes)
	return testbed.Command{Argv: o.Rack.Argv("sh", "-c", command), Env: map[string]string{
		"PATH":          filepath.Dir(fixture.Must(testbed.Tool("kubectl"))(o.T)) + ":" + os.Getenv("PATH"),
		"HOME":          o.Cluster.Dir,
		"KUBECONFIG":    o.Cluster.Kubeconfig,
		"OXIDE_HOST":    siloHost,
		"OXIDE_TOKEN":   simctl.DefaultToken,
		"OXIDE_PROJECT": simctl.DefaultProject,
	}}.Run(patient(o.T), "")
}

// pod returns the controller's pod, once any earlier one has gone.
func (o *operator) pod() corev1.Pod {
	o.T.Helper()
	return o.awaitPods(1)[0]
}

func (o *operator) awaitPods(count int) []corev1.Pod {
	o.T.Helper()
	return fixture.Await(o.Env, fmt.Sprint("the release's pods to number ", count), func() (*corev1.PodList, error) {
		options := metav1.ListOptions{LabelSelector: "app.kubernetes.io/instance=" + release}
		return o.Cluster.Client.CoreV1().Pods(namespace).List(o.T.Context(), options)
	}, func(pods *corev1.PodList) bool { return len(pods.Items) == count }).Items
}

// requireNoRestart fails unless the pod is still there, with its first container.
func (o *operator) requireNoRestart(before corev1.Pod) {
	o.T.Helper()
	now := o.pod()
	require.Equal(o.T, before.UID, now.UID)
	require.Zero(o.T, now.Status.ContainerStatuses[0].RestartCount)
}

// expose creates a LoadBalancer Service for the backend pod.
func (o *operator) expose(port int32) {
	o.T.Helper()
	o.mustKubectl("expose", "pod", backend, "--type=LoadBalancer", "--name="+serviceName(port),
		fmt.Sprint("--port=", port), fmt.Sprint("--target-port=", echo.Port))
}

// awaitTraffic waits until a client reaches the backend through that Service's floating IP.
func (o *operator) awaitTraffic(port int32) {
	o.T.Helper()
	serving := o.AwaitServed(namespace+"/"+serviceName(port), nodeName)
	o.client.AwaitReply(netlab.TCP(serving.FloatingIPs[0].IP, port), backend)
}

func serviceName(port int32) string { return fmt.Sprint("port-", port) }

// awaitLog waits until the controller's pod has logged the text.
func (o *operator) awaitLog(text string) {
	o.T.Helper()
	fixture.Await(o.Env, fmt.Sprintf("%q in the pod's log", text), func() (string, error) {
		result, err := o.kubectl("logs", deployment)
		return result.Stdout, err
	}, func(log string) bool { return strings.Contains(log, text) })
}

// reportPods is for a failed test, whose context has ended.
func (o *operator) reportPods() {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.DefaultTimeout)
	defer cancel()
	for _, args := range [][]string{{"describe", "pods"}, {"logs", deployment, "--tail=100"}} {
		result, _ := o.Cluster.Kubectl(ctx, append(args, "--namespace", namespace)...) // Stderr has the error.
		o.T.Log(result.Stdout, result.Stderr)
	}
}
