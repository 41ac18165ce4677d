package chart

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"oxide-ccm/test/testbed"
)

const (
	chartName = testbed.ChartName
	chartDir  = "../../charts/" + chartName
	policyAPI = "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"
)

// manifest is what the chart renders to.
type manifest []unstructured.Unstructured

// template runs `helm template` for kube-system, with values given as YAML.
func template(t *testing.T, release, values string, args ...string) (string, error) {
	t.Helper()
	return tryRun(t, "helm", append([]string{
		"template", release, chartDir, "-n", "kube-system", "-f", tempFile(t, values),
	}, args...)...)
}

// render is template for a cluster that has the admission policy API.
func render(t *testing.T, release, values string, args ...string) manifest {
	t.Helper()
	text, err := template(t, release, values, append(args, "--api-versions", policyAPI)...)
	require.NoError(t, err)
	return parseManifest(t, text)
}

func parseManifest(t *testing.T, text string) (objects manifest) {
	t.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var object *unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if object != nil {
			objects = append(objects, *object)
		}
	}
}

func (m manifest) names(kind string) (names []string) {
	for _, object := range m {
		if object.GetKind() == kind {
			names = append(names, object.GetName())
		}
	}
	return names
}

func (m manifest) only(t *testing.T, kind string) *unstructured.Unstructured {
	t.Helper()
	var found []*unstructured.Unstructured
	for i := range m {
		if m[i].GetKind() == kind {
			found = append(found, &m[i])
		}
	}
	require.Len(t, found, 1, kind)
	return found[0]
}

func (m manifest) deployment(t *testing.T) *appsv1.Deployment {
	t.Helper()
	var deployment appsv1.Deployment
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(
		m.only(t, "Deployment").Object, &deployment, true))
	return &deployment
}

func container(t *testing.T, deployment *appsv1.Deployment) corev1.Container {
	t.Helper()
	require.Len(t, deployment.Spec.Template.Spec.Containers, 1)
	return deployment.Spec.Template.Spec.Containers[0]
}

func envNames(container corev1.Container) (names []string) {
	for _, variable := range container.Env {
		names = append(names, variable.Name)
	}
	return names
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
