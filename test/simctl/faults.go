package simctl

import "time"

// Operation is an operation ID from Oxide's OpenAPI document.
type Operation string

// The operations that the simulator serves.
const (
	Ping                       Operation = "ping"
	CurrentUserView            Operation = "current_user_view"
	AccessTokenList            Operation = "current_user_access_token_list"
	ProjectView                Operation = "project_view"
	InstanceList               Operation = "instance_list"
	InstanceView               Operation = "instance_view"
	InstanceStop               Operation = "instance_stop"
	InstanceStart              Operation = "instance_start"
	InstanceExternalIPList     Operation = "instance_external_ip_list"
	InstanceNICList            Operation = "instance_network_interface_list"
	SubnetNICList              Operation = "vpc_subnet_list_network_interfaces"
	InstanceAntiAffinityList   Operation = "instance_anti_affinity_group_list"
	AntiAffinityGroupList      Operation = "anti_affinity_group_list"
	AntiAffinityGroupView      Operation = "anti_affinity_group_view"
	AntiAffinityMemberList     Operation = "anti_affinity_group_member_list"
	FloatingIPList             Operation = "floating_ip_list"
	FloatingIPView             Operation = "floating_ip_view"
	FloatingIPCreate           Operation = "floating_ip_create"
	FloatingIPUpdate           Operation = "floating_ip_update"
	FloatingIPDelete           Operation = "floating_ip_delete"
	FloatingIPAttach           Operation = "floating_ip_attach"
	FloatingIPDetach           Operation = "floating_ip_detach"
	PoolList                   Operation = "ip_pool_list"
	PoolView                   Operation = "ip_pool_view"
	InstanceExternalSubnetList Operation = "instance_external_subnet_list"
	ExternalSubnetList         Operation = "external_subnet_list"
	ExternalSubnetView         Operation = "external_subnet_view"
	ExternalSubnetCreate       Operation = "external_subnet_create"
	ExternalSubnetUpdate       Operation = "external_subnet_update"
	ExternalSubnetDelete       Operation = "external_subnet_delete"
	ExternalSubnetAttach       Operation = "external_subnet_attach"
	ExternalSubnetDetach       Operation = "external_subnet_detach"
	SubnetPoolList             Operation = "subnet_pool_list"
	SubnetPoolView             Operation = "subnet_pool_view"
	VPCList                    Operation = "vpc_list"
	VPCView                    Operation = "vpc_view"
	SubnetList                 Operation = "vpc_subnet_list"
	SubnetView                 Operation = "vpc_subnet_view"
	FirewallRulesView          Operation = "vpc_firewall_rules_view"
	FirewallRulesUpdate        Operation = "vpc_firewall_rules_update"
	RouterList                 Operation = "vpc_router_list"
	RouterView                 Operation = "vpc_router_view"
	RouteList                  Operation = "vpc_router_route_list"
	RouteView                  Operation = "vpc_router_route_view"
	RouteCreate                Operation = "vpc_router_route_create"
	RouteDelete                Operation = "vpc_router_route_delete"
)

// Groups of operations, for faults only.
const (
	AllOperations Operation = "all"
	AllWrites     Operation = "writes"
)

// Fault spoils the calls that it matches. The oldest matching fault applies.
type Fault struct {
	// Operation defaults to AllOperations.
	Operation Operation `json:"operation,omitempty"`
	// Instance and Address, each a bare name or an ID, narrow the match. An
	// attach concerns the instance that it names, and a detach the holder.
	Instance string `json:"instance,omitempty"`
	Address  string `json:"address,omitempty"`
	// FloatingIP is Address, but never an external subnet.
	FloatingIP string `json:"floating_ip,omitempty"`
	// Skip lets that many matching calls through first. Times is how many are
	// then spoiled; 0 means until the fault is cleared.
	Skip  int `json:"skip,omitempty"`
	Times int `json:"times,omitempty"`

	// AfterEffect carries the call out first, and spoils only its reply.
	AfterEffect bool `json:"after_effect,omitempty"`
	// Delay holds the call for a time, and Hang until the fault is cleared.
	// Unless a reply is chosen below, the call then goes on as usual, even if
	// the client has left.
	Delay time.Duration `json:"delay_ns,omitempty"`
	Hang  bool          `json:"hang,omitempty"`

	// Status replies with an Oxide error. Code and Message default to what
	// Oxide sends with that status.
	Status  int    `json:"status,omitempty"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// HTML replies with a proxy's page instead, by default a 502. With Status
	// 200 it is an undecodable success.
	HTML bool `json:"html,omitempty"`
	// EchoAuthorization puts the request's Authorization header in the error's
	// message, by default a 400, or in the HTML page.
	EchoAuthorization bool `json:"echo_authorization,omitempty"`
	// DropConnection closes the connection without a complete reply.
	DropConnection bool `json:"drop_connection,omitempty"`
	// NexusDies lets the call's saga begin and never end. The connection is
	// then closed, after any Delay or Hang.
	NexusDies bool `json:"nexus_dies,omitempty"`
}

// FaultID identifies a fault for RemoveFault.
type FaultID int

// AddFault installs a fault.
func (s *Sim) AddFault(fault Fault) (FaultID, error) { return ask[FaultID](s, "add_fault", fault) }

// Inject is AddFault for a fault that runs out or that ClearFaults will end.
func (s *Sim) Inject(fault Fault) error { return s.do("add_fault", fault) }

// Fail makes an operation give an error status until ClearFaults.
func (s *Sim) Fail(operation Operation, status int) error {
	return s.Inject(Fault{Operation: operation, Status: status})
}

// LoseReply lets the next such call take effect, and drops its connection.
func (s *Sim) LoseReply(operation Operation) error {
	return s.Inject(Fault{Operation: operation, Times: 1, AfterEffect: true, DropConnection: true})
}

// RemoveFault ends one fault, and lets go of the calls that it holds.
func (s *Sim) RemoveFault(id FaultID) error { return s.do("remove_fault", id) }

// ClearFaults is RemoveFault for every fault.
func (s *Sim) ClearFaults() error { return s.do("clear_faults", nil) }

// SetLatency adds a delay to every call: half before it takes effect and half
// after.
func (s *Sim) SetLatency(latency time.Duration) error { return s.do("set_latency_ns", latency) }

// SetSagaTime sets how long an attach, detach, stop or firewall update takes
// once accepted: at first, no time. It also applies to those under way.
func (s *Sim) SetSagaTime(duration time.Duration) error { return s.do("set_saga_time_ns", duration) }

// SetPageLimit caps the size of every page. 0 restores Oxide's cap of 10,000.
func (s *Sim) SetPageLimit(limit int) error { return s.do("set_page_limit", limit) }

// The newest API versions of two rack releases. The simulator starts as 20.
const (
	Release19 = "2026032500.0.0"
	Release20 = "2026060800.0.0"
)

// SetAPIVersion sets the newest api-version that the rack accepts.
func (s *Sim) SetAPIVersion(version string) error { return s.do("set_api_version", version) }
