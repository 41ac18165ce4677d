package simctl

import "time"

// Role is a role on a project or a silo. A silo role carries over to each of
// the silo's projects.
type Role string

// The roles, weakest first.
const (
	NoRole              Role = ""
	Viewer              Role = "viewer"
	LimitedCollaborator Role = "limited_collaborator"
	Collaborator        Role = "collaborator"
	Admin               Role = "admin"
)

// Project is a project as it is now.
type Project struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Silo string `json:"silo"`
}

// TokenSpec describes a token, and the user behind it.
type TokenSpec struct {
	// Token must start with "oxide-token-". One is made up when it is empty.
	Token string `json:"token,omitempty"`
	Silo  string `json:"silo,omitempty"`
	// Listing IP pools, and listing or viewing subnet pools, takes a SiloRole.
	SiloRole Role `json:"silo_role,omitempty"`
	// Projects is keyed by the names of projects in Silo.
	Projects map[string]Role `json:"projects,omitempty"`
}

// AddSilo creates a silo with no projects, pools or tokens.
func (s *Sim) AddSilo(name string) error { return s.do("add_silo", name) }

// AddProject creates "name" or "silo/name", with a default VPC and subnet. No
// token gets a role on it: see SetRole.
func (s *Sim) AddProject(project string) (Project, error) {
	return ask[Project](s, "add_project", project)
}

// Project returns one project.
func (s *Sim) Project(project string) (Project, error) { return ask[Project](s, "project", project) }

// AddToken creates a token, or replaces one, and returns its value.
func (s *Sim) AddToken(spec TokenSpec) (string, error) { return ask[string](s, "add_token", spec) }

// AddTokenWithRole creates a token with a role on the default project.
func (s *Sim) AddTokenWithRole(role Role) (string, error) {
	return s.AddToken(TokenSpec{Projects: map[string]Role{DefaultProject: role}})
}

// AddTokenOfSameUser gives a token's user one more token. They share their
// roles, and each lists both.
func (s *Sim) AddTokenOfSameUser(token string) (string, error) {
	return ask[string](s, "add_token_of_same_user", token)
}

// SetTokenExpiry makes a token give 401 from that time. The zero time is never.
func (s *Sim) SetTokenExpiry(token string, expiry time.Time) error {
	arguments := args{"token": token}
	if !expiry.IsZero() {
		arguments["expiry"] = expiry
	}
	return s.do("set_token_expiry", arguments)
}

// RevokeToken makes a token give 401, until RestoreToken.
func (s *Sim) RevokeToken(token string) error {
	return s.do("set_token_revoked", args{"token": token, "revoked": true})
}

// RestoreToken undoes RevokeToken.
func (s *Sim) RestoreToken(token string) error {
	return s.do("set_token_revoked", args{"token": token, "revoked": false})
}

// SetRole sets a token's role on a project, named within the token's silo.
// With NoRole and no silo role, everything in the project gives 404.
func (s *Sim) SetRole(token, project string, role Role) error {
	return s.do("set_role", args{"token": token, "project": project, "role": role.orNil()})
}

// SetSiloRole sets a token's role on its silo.
func (s *Sim) SetSiloRole(token string, role Role) error {
	return s.do("set_silo_role", args{"token": token, "role": role.orNil()})
}

func (r Role) orNil() *Role {
	if r == NoRole {
		return nil
	}
	return &r
}
