// Package testbed runs the controller against a real etcd and kube-apiserver.
//
// The end-to-end tests, the demo and the benchmark share it, so everything here
// returns errors. Package fixture adds the conveniences for tests. Linux only.
package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// ChartName is the name of both the Helm chart and the executable.
const ChartName = "oxide-cloud-controller-manager"

// RepoPath joins elem to the root of the repository that holds the working directory.
func RepoPath(elem ...string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tools.sh")); err == nil {
			return filepath.Join(dir, filepath.Join(elem...)), nil
		}
	}
	return "", errors.New("the working directory is not inside the repository")
}

// Tool returns the path of a program that hack/tools.sh provides.
func Tool(name string) (string, error) {
	return findProgram("", filepath.Join(".tools", "bin", name), "hack/tools.sh "+name)
}

// ControllerBinary returns $CCM, or else the development build.
func ControllerBinary() (string, error) {
	return findProgram(os.Getenv("CCM"), filepath.Join("bin", "dev", ChartName), "make dev")
}

// SimulatorBinary returns $OXIDE_SIM, or else the development build.
func SimulatorBinary() (string, error) {
	return findProgram(os.Getenv("OXIDE_SIM"), filepath.Join("target", "debug", "oxide-sim"), "make dev")
}

// findProgram reads relative paths from the repository root, where make runs,
// because each test binary has a different working directory.
func findProgram(given, fallback, remedy string) (path string, err error) {
	if path = given; path == "" {
		path = fallback
	}
	if !filepath.IsAbs(path) {
		if path, err = RepoPath(path); err != nil {
			return "", err
		}
	}
	if _, err := os.Stat(path); err != nil {
		if given != "" {
			return "", err
		}
		return "", fmt.Errorf("%w: run `%s`", err, remedy)
	}
	return path, nil
}
