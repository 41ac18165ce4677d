package simctl

// AffinityPolicy is what Oxide does when it cannot keep a group's members apart.
type AffinityPolicy string

const (
	// PolicyFail refuses the start, so running members are on different sleds.
	PolicyFail AffinityPolicy = "fail"
	// PolicyAllow lets members share a sled, and nothing shows whether they do.
	PolicyAllow AffinityPolicy = "allow"
)

// AntiAffinityGroupSpec describes a group. Name and Policy are required.
type AntiAffinityGroupSpec struct {
	Name    string         `json:"name"`
	Project string         `json:"project,omitempty"`
	Policy  AffinityPolicy `json:"policy"`
	// Members are names or IDs of instances in the same project, in any state.
	Members []string `json:"members,omitempty"`
}

// AddAntiAffinityGroup creates a group and returns its ID. With PolicyFail it
// refuses members that run on one sled.
func (s *Sim) AddAntiAffinityGroup(spec AntiAffinityGroupSpec) (string, error) {
	return ask[string](s, "add_anti_affinity_group", spec)
}

// SetAntiAffinityMembers replaces a group's members.
func (s *Sim) SetAntiAffinityMembers(group string, members ...string) error {
	return s.do("set_anti_affinity_members", args{"group": group, "members": append([]string{}, members...)})
}

// DeleteAntiAffinityGroup deletes a group, with or without members.
func (s *Sim) DeleteAntiAffinityGroup(group string) error {
	return s.do("delete_anti_affinity_group", group)
}
