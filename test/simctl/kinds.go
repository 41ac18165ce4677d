package simctl

// AddressKind tells floating IPs from external subnets.
type AddressKind string

// Each kind has its own names, pools and limit per instance.
const (
	FloatingIPKind     AddressKind = "floating_ip"
	ExternalSubnetKind AddressKind = "external_subnet"
)

// AddressOperations are the operations on one kind of address.
type AddressOperations struct {
	List, View, Create, Update, Delete, Attach, Detach Operation
	// InstanceList lists an instance's completed attachments.
	InstanceList       Operation
	PoolList, PoolView Operation
}

// Operations is for faults, counters and the log of writes.
func (k AddressKind) Operations() AddressOperations {
	if k == ExternalSubnetKind {
		return AddressOperations{
			ExternalSubnetList, ExternalSubnetView, ExternalSubnetCreate, ExternalSubnetUpdate, ExternalSubnetDelete,
			ExternalSubnetAttach, ExternalSubnetDetach, InstanceExternalSubnetList, SubnetPoolList, SubnetPoolView,
		}
	}
	return AddressOperations{
		FloatingIPList, FloatingIPView, FloatingIPCreate, FloatingIPUpdate, FloatingIPDelete,
		FloatingIPAttach, FloatingIPDetach, InstanceExternalIPList, PoolList, PoolView,
	}
}

// Addresses is the console for one kind of address, and for its pools.
type Addresses struct {
	sim  *Sim
	kind AddressKind
}

// Addresses lets one test run with either kind.
func (s *Sim) Addresses(kind AddressKind) Addresses { return Addresses{s, kind} }

// ExternalSubnets is Addresses(ExternalSubnetKind).
func (s *Sim) ExternalSubnets() Addresses { return s.Addresses(ExternalSubnetKind) }

// SetRelease20Allocation says whether automatic allocation picks the last
// address of an existing external subnet again, as releases 18 to 20 do. Next
// to a /32, that gives a false ObjectAlreadyExists. At first it is off.
func (s *Sim) SetRelease20Allocation(on bool) error { return s.do("set_release20_allocation", on) }

func (a Addresses) wrap(command string, arguments any) args {
	return args{"kind": a.kind, "command": args{command: arguments}}
}

func (a Addresses) do(command string, arguments any) error {
	return a.sim.do("addresses", a.wrap(command, arguments))
}

// Add creates an address.
func (a Addresses) Add(spec AddressSpec) (Address, error) {
	return ask[Address](a.sim, "addresses", a.wrap("add", spec))
}

// Get returns one address. See IsNotFound.
func (a Addresses) Get(address string) (Address, error) {
	return ask[Address](a.sim, "addresses", a.wrap("get", address))
}

// List returns the addresses of every project, by name within each.
func (a Addresses) List() ([]Address, error) {
	return ask[[]Address](a.sim, "addresses", a.wrap("list", nil))
}

// Attach attaches under Oxide's rules. The instance is a name or ID in the
// address's project.
func (a Addresses) Attach(address, instance string) error {
	return a.do("attach", args{"address": address, "instance": instance})
}

// Detach detaches under Oxide's rules.
func (a Addresses) Detach(address string) error { return a.do("detach", address) }

// LeaveAttaching begins an attach whose Nexus then dies. The address stays
// Attaching until the attach is repeated.
func (a Addresses) LeaveAttaching(address, instance string) error {
	return a.do("leave_attaching", args{"address": address, "instance": instance})
}

// LeaveDetaching is LeaveAttaching for a detach.
func (a Addresses) LeaveDetaching(address string) error { return a.do("leave_detaching", address) }

// Delete deletes under Oxide's rules, so only a detached address.
func (a Addresses) Delete(address string) error { return a.do("delete", address) }

// ForceAttach moves an address in one step, whatever the states of the old and
// the new holder.
func (a Addresses) ForceAttach(address, instance string) error {
	return a.do("force_holder", args{"address": address, "instance": instance})
}

// ForceDetach detaches whatever the holder's state.
func (a Addresses) ForceDetach(address string) error {
	return a.do("force_holder", args{"address": address})
}

// ForceDelete detaches and deletes in one step.
func (a Addresses) ForceDelete(address string) error { return a.do("force_delete", address) }

// Rename changes an address's name.
func (a Addresses) Rename(address, name string) error {
	return a.do("update", args{"address": address, "name": name})
}

// Describe changes an address's description.
func (a Addresses) Describe(address, description string) error {
	return a.do("update", args{"address": address, "description": description})
}

// AddPool creates a pool and links it to its silo. It may not overlap a pool of
// the other kind.
func (a Addresses) AddPool(spec PoolSpec) (Pool, error) {
	return ask[Pool](a.sim, "addresses", a.wrap("add_pool", spec))
}

// RemovePool unlinks a pool. Addresses already taken from it stay.
func (a Addresses) RemovePool(pool string) error { return a.do("remove_pool", pool) }

// SetPoolDefault says whether a pool is the default for its IP version.
func (a Addresses) SetPoolDefault(pool string, isDefault bool) error {
	return a.do("set_pool_default", args{"pool": pool, "default": isDefault})
}

// SetPoolRanges replaces a pool's ranges. With none, the pool is exhausted.
func (a Addresses) SetPoolRanges(pool string, ranges ...string) error {
	return a.do("set_pool_ranges", args{"pool": pool, "ranges": append([]string{}, ranges...)})
}
