package operations

import (
	"os"
	"path/filepath"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// secret is a Secret's volume as kubelet keeps it: each key is a link through
// ..data, which an update points at a new folder in one rename.
type secret struct {
	env *fixture.Env
	dir string
}

func absentSecret(env *fixture.Env) secret { return secret{env, env.T.TempDir()} }

func simulatorSecret(env *fixture.Env) secret {
	s := absentSecret(env)
	s.set(testbed.SimulatorCredentials(env.Sim))
	return s
}

func (s secret) path(name string) string { return filepath.Join(s.dir, name) }

// mounted gives the controller the files in place of the variables.
func (s secret) mounted(o *testbed.ControllerOptions) {
	o.Oxide = testbed.Credentials{}
	o.Env["OXIDE_HOST_FILE"] = s.path("oxide-host")
	o.Env["OXIDE_TOKEN_FILE"] = s.path("oxide-token")
	o.Env["OXIDE_PROJECT_FILE"] = s.path("oxide-project")
}

func (s secret) set(credentials testbed.Credentials) {
	s.env.T.Helper()
	keys := map[string]string{"oxide-host": credentials.Host, "oxide-token": credentials.Token, "oxide-project": credentials.Project}
	version := fixture.Must(os.MkdirTemp(s.dir, "..version"))(s.env.T)
	for key, value := range keys {
		s.env.OK(os.WriteFile(filepath.Join(version, key), []byte(value), 0o400))
	}
	previous, err := os.Readlink(s.path("..data"))
	s.env.OK(os.Symlink(filepath.Base(version), s.path("..data_tmp")))
	s.env.OK(os.Rename(s.path("..data_tmp"), s.path("..data")))
	if err == nil {
		s.env.OK(os.RemoveAll(s.path(previous)))
		return
	}
	for key := range keys {
		s.env.OK(os.Symlink(filepath.Join("..data", key), s.path(key)))
	}
}

// setToken keeps the simulator's host and default project.
func (s secret) setToken(token string) {
	s.env.T.Helper()
	credentials := testbed.SimulatorCredentials(s.env.Sim)
	credentials.Token = token
	s.set(credentials)
}
