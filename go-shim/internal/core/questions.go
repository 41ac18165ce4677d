package core

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// ClusterState tells a subcommand how far the shim got with Kubernetes.
type ClusterState any

// ClusterAbsent means that there is no cluster to read.
func ClusterAbsent() ClusterState { return "absent" }

// ClusterRead means that the view is complete.
func ClusterRead(denied []Permission) ClusterState {
	return fields{"read": append([]Permission{}, denied...)}
}

// ClusterFailed means that there is a cluster and it could not be read.
func ClusterFailed(err error, denied []Permission) ClusterState {
	return fields{"failed": fields{"error": err.Error(), "denied": append([]Permission{}, denied...)}}
}

// Answer is a subcommand's output in both formats.
type Answer struct {
	Text   string          `json:"text"`
	JSON   json.RawMessage `json:"json"`
	Failed bool            `json:"failed"`
}

// Command is a subcommand's name, or what one of the functions below returns.
type Command any

// Leadership is the controller's Lease, or why there is none to show.
type Leadership any

// LeaseRead describes a Lease as it was at the API server's time now.
func LeaseRead(lease *coordinationv1.Lease, now time.Time) Leadership {
	return fields{"lease": fields{
		"holder":          ptr.Deref(lease.Spec.HolderIdentity, ""),
		"renewed":         ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime(lease.CreationTimestamp)).Unix(),
		"durationSeconds": ptr.Deref(lease.Spec.LeaseDurationSeconds, 0),
		"now":             now.Unix(),
	}}
}

// LeaseMissing means that there is no Lease of this namespace/name.
func LeaseMissing(key string) Leadership { return fields{"missing": key} }

// LeaseUnreadable means that it is not known who leads.
func LeaseUnreadable(err error) Leadership { return fields{"unreadable": err.Error()} }

// LeaseOff means that the controller runs without leader election.
func LeaseOff() Leadership { return "off" }

// StatusCommand is the status subcommand.
func StatusCommand(leadership Leadership) Command { return fields{"status": leadership} }

// SelftestFlags are passed on as they were typed.
type SelftestFlags struct {
	Instances  string `json:"instances"`
	Pool       string `json:"pool"`
	SubnetPool string `json:"subnetPool"`
	Yes        bool   `json:"yes"`
}

// SelftestCommand is the selftest subcommand.
func SelftestCommand(flags SelftestFlags) Command { return fields{"selftest": flags} }

// CleanupFlags are passed on as they were typed.
type CleanupFlags struct {
	ClusterID       string `json:"clusterID"`
	Only            string `json:"only"`
	IncludeRetained bool   `json:"includeRetained"`
	IncludeRunning  bool   `json:"includeRunning"`
	Yes             bool   `json:"yes"`
}

// CleanupCommand is the cleanup subcommand.
func CleanupCommand(flags CleanupFlags) Command { return fields{"cleanup": flags} }

// InterruptCommand asks a selftest or cleanup that is running to end in good order.
func InterruptCommand() Command { return "interrupt" }

// Question is a subcommand, with what the view does not hold.
type Question struct {
	Command   Command      `json:"command"`
	Cluster   ClusterState `json:"cluster"`
	HostPorts []HostPort   `json:"hostPorts,omitempty"`
}

// Explain runs a subcommand.
func (c *Core) Explain(ctx context.Context, question Question) (Answer, error) {
	return ask[Answer](ctx, c, "explain", question)
}
