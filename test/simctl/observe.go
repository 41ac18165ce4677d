package simctl

import "time"

// State is the whole rack at one moment.
type State struct {
	Projects        []Project    `json:"projects"`
	Instances       []Instance   `json:"instances"`
	FloatingIPs     []FloatingIP `json:"floating_ips"`
	Pools           []Pool       `json:"pools"`
	ExternalSubnets []Address    `json:"external_subnets"`
	SubnetPools     []Pool       `json:"subnet_pools"`
	VPCs            []VPC        `json:"vpcs"`
}

// Tally counts calls as they arrive, refused ones included.
type Tally struct {
	Calls  int `json:"calls"`
	Writes int `json:"writes"`
	// ItemsListed is the number of items on the pages sent.
	ItemsListed int `json:"items_listed"`
	// Faults is the number of calls that a fault matched.
	Faults int `json:"faults"`
}

// Counters covers the time since the start or the last ResetCounters.
type Counters struct {
	Tally        `json:"total"`
	ByOperation  map[Operation]Tally `json:"by_operation"`
	ByToken      map[string]Tally    `json:"by_token"`
	InFlight     int                 `json:"in_flight"`
	PeakInFlight int                 `json:"peak_in_flight"`
	// Detaches is by the name of the instance that held the address.
	Detaches map[string]Outstanding `json:"detaches"`
}

// Outstanding counts calls that have arrived and not ended, whether or not
// their clients still wait.
type Outstanding struct {
	Now  int `json:"now"`
	Peak int `json:"peak"`
}

// Write is one attempt to change the rack through the Oxide API. A saga is
// logged when it ends.
type Write struct {
	Time      time.Time `json:"time"`
	Operation Operation `json:"operation"`
	// Object is the name of the address, instance, VPC or route.
	Object string `json:"object"`
	// Instance is the name of the instance concerned, if any: an attach's new
	// holder, a detach's old one, or a new route's target.
	Instance string `json:"instance"`
	// Applied says that the rack carried the write out to its end. Status is
	// what the client was to be told, which a fault can change; 0 is a dropped
	// connection.
	Applied bool   `json:"applied"`
	Status  int    `json:"status"`
	Token   string `json:"token"`
	// Rules is what a FirewallRulesUpdate asked for.
	Rules []FirewallRule `json:"rules"`
}

// String is short enough to compare in a test: "floating_ip_attach web w1".
func (w Write) String() string {
	text := string(w.Operation) + " " + w.Object
	if w.Instance != "" && w.Instance != w.Object {
		text += " " + w.Instance
	}
	if !w.Applied {
		text += " (refused)"
	}
	return text
}

// State returns everything in the rack.
func (s *Sim) State() (State, error) { return ask[State](s, "state", nil) }

// Counters returns the call counters.
func (s *Sim) Counters() (Counters, error) { return ask[Counters](s, "counters", nil) }

// Calls counts the calls to the given operations, or to all when none is given.
func (s *Sim) Calls(operations ...Operation) (int, error) {
	counters, err := s.Counters()
	if len(operations) == 0 {
		return counters.Calls, err
	}
	calls := 0
	for _, operation := range operations {
		calls += counters.ByOperation[operation].Calls
	}
	return calls, err
}

// Writes returns the writes in the order in which they were applied or refused.
func (s *Sim) Writes() ([]Write, error) { return ask[[]Write](s, "writes", nil) }

// ResetCounters zeroes the counters and empties the log of writes.
func (s *Sim) ResetCounters() error { return s.do("reset_counters", nil) }
