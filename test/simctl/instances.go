package simctl

import "time"

// RunState is an instance's run_state.
type RunState string

// The states that Oxide reports.
const (
	Creating  RunState = "creating"
	Starting  RunState = "starting"
	Running   RunState = "running"
	Stopping  RunState = "stopping"
	Stopped   RunState = "stopped"
	Rebooting RunState = "rebooting"
	Migrating RunState = "migrating"
	Repairing RunState = "repairing"
	Failed    RunState = "failed"
)

// Failure tells apart the two conditions that Oxide reports as Failed.
type Failure string

const (
	// VMLost refuses attach and detach, and allows stop.
	VMLost Failure = "vm_lost"
	// StartUnwound allows attach and detach, and refuses stop.
	StartUnwound Failure = "start_unwound"
)

// Auto, as a NIC's address, takes the subnet's lowest free one.
const Auto = "auto"

// InstanceSpec describes a new instance. Only Name is required.
type InstanceSpec struct {
	Name string `json:"name"`
	// Hostname defaults to Name.
	Hostname string `json:"hostname,omitempty"`
	Project  string `json:"project,omitempty"`
	// CPUs defaults to 4, MemoryBytes to 16 GiB and State to Running.
	CPUs          int      `json:"cpus,omitempty"`
	MemoryBytes   uint64   `json:"memory_bytes,omitempty"`
	State         RunState `json:"state,omitempty"`
	NoAutoRestart bool     `json:"no_auto_restart,omitempty"`
	// Sled defaults to one of the instance's own: Name, or "Name.2" and so on
	// if that is in use or dead.
	Sled string `json:"sled,omitempty"`
	// NICs, when nil, is one IPv4-only NIC on the default subnet. An empty
	// slice gives none.
	NICs []NICSpec `json:"nics"`
	// Each of EphemeralIPs is "v4", "v6", a pool's name or an address.
	EphemeralIPs []string `json:"ephemeral_ips,omitempty"`
}

// NICSpec describes a NIC. The zero value is an automatic IPv4 address on the
// default subnet.
type NICSpec struct {
	// Name defaults to net0, net1 and so on.
	Name string `json:"name,omitempty"`
	// VPC and Subnet are names in the instance's project.
	VPC    string `json:"vpc,omitempty"`
	Subnet string `json:"subnet,omitempty"`
	// IPv4 and IPv6 are each an address, Auto, or empty for none.
	IPv4 string `json:"ipv4,omitempty"`
	IPv6 string `json:"ipv6,omitempty"`
	// Primary falls to the first NIC when none sets it.
	Primary    bool     `json:"primary,omitempty"`
	TransitIPs []string `json:"transit_ips,omitempty"`
}

// DualStack is one NIC with an automatic address of each family.
func DualStack() []NICSpec { return []NICSpec{{IPv4: Auto, IPv6: Auto}} }

const loopbackSubnet = "loopback"

// AddLoopbackSubnet adds 127.0.0.0/8 to the default VPC, for OnLoopback.
func (s *Sim) AddLoopbackSubnet() (Subnet, error) {
	return s.AddSubnet(SubnetSpec{Name: loopbackSubnet, IPv4Block: "127.0.0.0/8"})
}

// OnLoopback is one NIC with an address such as 127.1.2.3, on which a test can
// listen in the instance's place. Call AddLoopbackSubnet first.
func OnLoopback(ip string) []NICSpec { return []NICSpec{{Subnet: loopbackSubnet, IPv4: ip}} }

// Instance is an instance as it is now.
type Instance struct {
	ID           string    `json:"id"`
	Name         string    `json:"name"`
	Hostname     string    `json:"hostname"`
	Project      string    `json:"project"`
	ProjectID    string    `json:"project_id"`
	CPUs         int       `json:"cpus"`
	MemoryBytes  uint64    `json:"memory_bytes"`
	State        RunState  `json:"state"`
	StateUpdated time.Time `json:"state_updated"`
	// Failure is empty unless State is Failed.
	Failure Failure `json:"failure"`
	// AutoRestart is the policy, which is all that the API shows. StopIntended
	// overrides it from any stop, even a refused one, until the next start.
	AutoRestart  bool   `json:"auto_restart"`
	StopIntended bool   `json:"stop_intended"`
	Sled         string `json:"sled"`
	// SledDead is false for a stopped or failed instance, which has no VM.
	SledDead bool `json:"sled_dead"`
	// NICs has the primary first.
	NICs         []NIC    `json:"nics"`
	EphemeralIPs []string `json:"ephemeral_ips"`
	SNATIPs      []string `json:"snat_ips"`
	// FloatingIPs and ExternalSubnets, which are CIDR blocks, leave out those
	// in transition.
	FloatingIPs     []string `json:"floating_ips"`
	ExternalSubnets []string `json:"external_subnets"`
}

// NIC is a network interface. An address that it lacks is empty.
type NIC struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	VPC        string   `json:"vpc"`
	Subnet     string   `json:"subnet"`
	IPv4       string   `json:"ipv4"`
	IPv6       string   `json:"ipv6"`
	Primary    bool     `json:"primary"`
	TransitIPs []string `json:"transit_ips"`
}

// ProviderID is the provider ID of the instance's Node.
func (i Instance) ProviderID() string { return "oxide://" + i.ID }

// PrimaryNIC is the zero NIC for an instance that has none.
func (i Instance) PrimaryNIC() NIC {
	if len(i.NICs) == 0 {
		return NIC{}
	}
	return i.NICs[0]
}

// AddInstance creates a running instance with the defaults of InstanceSpec.
func (s *Sim) AddInstance(name string) (Instance, error) {
	return s.CreateInstance(InstanceSpec{Name: name})
}

// AddInstances is AddInstance for many names in one request.
func (s *Sim) AddInstances(names ...string) ([]Instance, error) {
	specs := make([]InstanceSpec, len(names))
	for i, name := range names {
		specs[i].Name = name
	}
	return s.CreateInstances(specs)
}

// CreateInstance creates one instance.
func (s *Sim) CreateInstance(spec InstanceSpec) (Instance, error) {
	created, err := s.CreateInstances([]InstanceSpec{spec})
	if err != nil {
		return Instance{}, err
	}
	return created[0], nil
}

// CreateInstances creates instances in order, and stops at the first refusal.
func (s *Sim) CreateInstances(specs []InstanceSpec) ([]Instance, error) {
	return ask[[]Instance](s, "add_instances", append([]InstanceSpec{}, specs...))
}

// DeleteInstance deletes an instance in any state. Its addresses are detached
// and kept, but an external subnet in transition is left to its saga.
func (s *Sim) DeleteInstance(instance string) error {
	return s.do("delete_instance", instance)
}

// SetState puts an instance in a state, where it stays. Failed is VMLost, with
// no automatic restart.
func (s *Sim) SetState(instance string, state RunState) error {
	return s.do("set_state", args{"instance": instance, "state": state})
}

// SetCrashing makes an instance report Stopping as a crashed VM does before it
// is Failed: attach and detach then give 400 rather than 503.
func (s *Sim) SetCrashing(instance string) error {
	return s.do("set_crashing", instance)
}

// SetStartUnwound makes an instance Failed as if an automatic restart had just
// unwound, so that the next comes after the cooldown.
func (s *Sim) SetStartUnwound(instance string) error { return s.do("set_start_unwound", instance) }

// SetRestartCooldown sets the least time between two automatic restarts of an
// instance: at first, 5 minutes.
func (s *Sim) SetRestartCooldown(cooldown time.Duration) error {
	return s.do("set_restart_cooldown_ns", cooldown)
}

// SetRestartDelay sets how long an instance is Failed before Oxide acts on it:
// at first, no time.
func (s *Sim) SetRestartDelay(delay time.Duration) error { return s.do("set_restart_delay_ns", delay) }

// SetNICs replaces an instance's NICs, whatever its state.
func (s *Sim) SetNICs(instance string, nics ...NICSpec) (Instance, error) {
	return ask[Instance](s, "set_nics", args{"instance": instance, "nics": append([]NICSpec{}, nics...)})
}

// Instance returns one instance.
func (s *Sim) Instance(instance string) (Instance, error) {
	return ask[Instance](s, "instance", instance)
}

// Instances returns the instances of every project, by name within each.
func (s *Sim) Instances() ([]Instance, error) {
	return ask[[]Instance](s, "instances", nil)
}
