// Package simctl starts the Oxide simulator and drives its control API.
//
// Wherever a method takes an instance, address or VPC, it accepts an ID, a
// name in the default project, "project/name" or "silo/project/name". An
// address can also be given by its IP or block. Projects and pools are "name"
// in the default silo, "silo/name" or an ID. An empty silo, project or VPC
// means the default one.
//
// Control calls stand for an operator at the console. They are not counted,
// logged, delayed or subject to faults.
package simctl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

// The world that a new simulator starts with.
const (
	DefaultSilo    = "default"
	DefaultProject = "demo"
	// DefaultToken is a collaborator on DefaultProject, with no silo role.
	DefaultToken = "oxide-token-5e1f0c7a9b3d4e6f8a2c1b0d9e7f6a5b4c3d2e1f"
	// DefaultPool hands out 203.0.113.1 to .254, then 198.18.0.1 to 198.18.7.254.
	DefaultPool = "default"
	// DefaultSubnetPool is 198.18.64.0/22, and hands out 198.18.64.0 first.
	DefaultSubnetPool = "default"
	DefaultVPC        = "default"
	// DefaultSubnet is 172.30.0.0/21 and fd00:1122:3344::/64. The first
	// automatic addresses end in 5.
	DefaultSubnet = "default"
)

const (
	controlTimeout = 30 * time.Second
	stopTimeout    = 5 * time.Second
)

// Options says how to run the simulator. Only Binary is required.
type Options struct {
	Binary string
	// Listen and ControlListen default to a free port on 127.0.0.1.
	Listen, ControlListen string
	// TLSCert and TLSKey are PEM files. The control API is always plain HTTP.
	TLSCert, TLSKey string
	// Prefix is a command that runs the binary, such as nsenter and its flags.
	Prefix []string
	// Dial reaches the control API where an ordinary connection cannot, as in
	// another network namespace.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Stderr defaults to this process's.
	Stderr io.Writer
}

// Sim is a running simulator. Its methods are safe for concurrent use.
type Sim struct {
	// URL is the Oxide API: the value for OXIDE_HOST.
	URL        string `json:"url"`
	ControlURL string `json:"control_url"`

	client *http.Client
	stop   func() error
}

// Start runs the simulator and waits until it listens. ctx bounds only that
// wait: the simulator lives until Stop, or until this process ends.
func Start(ctx context.Context, options Options) (*Sim, error) {
	argv := options.commandLine()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = options.Stderr
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting the simulator: %w", err)
	}

	// The simulator closes a connection after 30 idle seconds, and a command sent just then would fail.
	transport := &http.Transport{DialContext: options.Dial, IdleConnTimeout: 10 * time.Second}
	sim := &Sim{client: &http.Client{Transport: transport, Timeout: controlTimeout}}
	sim.stop = sync.OnceValue(func() error {
		transport.CloseIdleConnections()
		kill := time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() })
		defer kill.Stop()
		_ = stdin.Close()
		return cmd.Wait()
	})

	ready := make(chan error, 1)
	go func() { ready <- json.NewDecoder(stdout).Decode(sim) }()
	select {
	case err = <-ready:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("waiting for the simulator: %w", errors.Join(err, sim.Stop()))
	}
	return sim, nil
}

func (o Options) commandLine() []string {
	argv := append(slices.Clone(o.Prefix), o.Binary, "--exit-on-stdin-close")
	for _, flag := range [][2]string{
		{"--listen", o.Listen},
		{"--control-listen", o.ControlListen},
		{"--tls-cert", o.TLSCert},
		{"--tls-key", o.TLSKey},
	} {
		if flag[1] != "" {
			argv = append(argv, flag[:]...)
		}
	}
	return argv
}

// Stop ends the simulator and waits for it. It may be called more than once.
func (s *Sim) Stop() error { return s.stop() }

// Env is the environment that points a controller at the default project.
func (s *Sim) Env() []string {
	return []string{"OXIDE_HOST=" + s.URL, "OXIDE_TOKEN=" + DefaultToken, "OXIDE_PROJECT=" + DefaultProject}
}

// Error is a control command that the simulator refused.
type Error struct {
	Command string `json:"-"`
	Status  int    `json:"-"`
	Message string `json:"message"`
}

func (e *Error) Error() string {
	return fmt.Sprintf("simulator command %s: %s (HTTP %d)", e.Command, e.Message, e.Status)
}

// IsNotFound reports whether a command named an object that does not exist.
func IsNotFound(err error) bool {
	var refusal *Error
	return errors.As(err, &refusal) && refusal.Status == http.StatusNotFound
}

type args map[string]any

// ask sends one control command and decodes its result.
func ask[T any](s *Sim, command string, arguments any) (result T, err error) {
	body, err := json.Marshal(args{command: arguments})
	if err != nil {
		return result, err
	}
	response, err := s.client.Post(s.ControlURL+"/command", "application/json", bytes.NewReader(body))
	if err != nil {
		return result, fmt.Errorf("simulator command %s: %w", command, err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(response.Body)
	if response.StatusCode != http.StatusOK {
		refusal := &Error{Command: command, Status: response.StatusCode}
		return result, errors.Join(refusal, decoder.Decode(refusal))
	}
	err = decoder.Decode(&result)
	return result, err
}

// do sends a control command whose result is of no interest.
func (s *Sim) do(command string, arguments any) error {
	_, err := ask[json.RawMessage](s, command, arguments)
	return err
}
