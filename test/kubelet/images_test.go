package kubelet

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// image is an archive, and the reference that importing it defines.
type image struct{ archive, name, tag string }

func (i image) String() string { return i.name + ":" + i.tag }

// controllerImage returns $CCM_IMAGE_ARCHIVE, or else what `make image` wrote.
func controllerImage(t *testing.T) image {
	archive := cmp.Or(os.Getenv("CCM_IMAGE_ARCHIVE"), filepath.Join("dist", testbed.ChartName+".tar"))
	if !filepath.IsAbs(archive) {
		archive = fixture.Must(testbed.RepoPath(archive))(t)
	}
	if _, err := os.Stat(archive); err != nil {
		netlab.Unavailable(t, "%v: run `make image`, or set CCM_IMAGE_ARCHIVE", err)
	}
	var manifest []struct{ RepoTags []string }
	require.NoError(t, json.Unmarshal(output(t, "tar", "--extract", "--to-stdout", "--file", archive, "manifest.json"), &manifest))
	reference := manifest[0].RepoTags[0]
	colon := strings.LastIndex(reference, ":")
	return image{archive, reference[:colon], reference[colon+1:]}
}

// standinImage builds ./standin. containerd.toml names it too.
func standinImage(t *testing.T) image {
	binary := filepath.Join(t.TempDir(), "standin")
	standin := image{binary + ".tar", "localhost/standin", "1"}
	output(t, "go", "build", "-buildvcs=false", "-o", binary, "./standin")
	output(t, fixture.Must(testbed.RepoPath("hack", "image.sh"))(t), binary, standin.String(), standin.archive)
	return standin
}

// output runs a build tool, in the caller's own environment.
func output(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	return fixture.Must(cmd.Output())(t)
}
