// Package core is the typed face of the Rust core: its requests, and the records they carry.
package core

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"oxide-ccm/go-shim/internal/ffi"
)

// Version is the product's. hack/build.sh sets it.
var Version = "unknown"

// Options are the flags that the core needs.
type Options struct {
	CloudProvider string `json:"cloudProvider"`
	ClusterName   string `json:"clusterName"`
	ClusterCIDR   string `json:"clusterCIDR"`
	SettingsPath  string `json:"settingsPath"`
	// Problems in the other flags, which the core reports together with its own.
	Problems []string `json:"problems,omitempty"`
	ReadOnly bool     `json:"readOnly"`
	// WithoutOxide is for a subcommand that reads only Kubernetes, and so needs no credentials.
	WithoutOxide bool `json:"withoutOxide,omitempty"`
}

// Core is an open core.
type Core struct {
	Handle ffi.Handle `json:"handle"`
	// Routes says whether the settings turn the route controller on.
	Routes bool `json:"routes"`
	// ServeUnclassed says whether Services without a class are ours, and so the stock service controller's.
	ServeUnclassed bool `json:"serveUnclassed"`
}

// Open reads the configuration. Its error lists every problem.
func Open(options Options) (*Core, error) {
	environment := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OXIDE_") || name == "HOME" {
			environment[name] = value
		}
	}
	request, err := json.Marshal(struct {
		Options
		Version     string            `json:"version"`
		Environment map[string]string `json:"environment"`
	}{options, Version, environment})
	if err != nil {
		return nil, err
	}
	core := &Core{}
	return core, ffi.Open(request, core)
}

// Close ends the core's work.
func (c *Core) Close() { c.Handle.Close() }

// IsFatal says whether the core wants the process to end over this error.
func IsFatal(err error) bool {
	reported, ok := errors.AsType[*ffi.Error](err)
	return ok && reported.Fatal
}

// IsBlocked says whether the core knows of the work, and cannot finish it yet.
func IsBlocked(err error) bool {
	reported, ok := errors.AsType[*ffi.Error](err)
	return ok && reported.Kind == "blocked"
}

type fields = map[string]any

func ask[T any](ctx context.Context, c *Core, operation string, arguments any) (T, error) {
	var result T
	request, err := json.Marshal(fields{operation: arguments})
	if err == nil {
		err = c.Handle.Call(ctx, request, &result)
	}
	return result, err
}

func tell(ctx context.Context, c *Core, operation string, arguments any) error {
	_, err := ask[struct{}](ctx, c, operation, arguments)
	return err
}
