// Command sbom checks a file against the CycloneDX schema of the version that it names.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/CycloneDX/cyclonedx-go"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage, in the test directory: go run ./sbom FILE")
	}
	if err := check(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func check(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var bom cyclonedx.BOM
	if err := cyclonedx.NewBOMDecoder(bytes.NewReader(content), cyclonedx.BOMFileFormatJSON).Decode(&bom); err != nil {
		return fmt.Errorf("%s is not CycloneDX: %w", path, err)
	}
	schema, err := compileSchema(bom.SpecVersion)
	if err != nil {
		return err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(content))
	if err != nil {
		return err
	}
	return schema.Validate(document)
}

// compileSchema uses the copy of the schemas that comes with CycloneDX's library.
func compileSchema(version cyclonedx.SpecVersion) (*jsonschema.Schema, error) {
	library := reflect.TypeOf(version).PkgPath()
	directory, err := exec.Command("go", "list", "-f", "{{.Dir}}", library).Output()
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", library, err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(schemaDirectory(filepath.Join(strings.TrimSpace(string(directory)), "schema")))
	return compiler.Compile(fmt.Sprintf("http://cyclonedx.org/schema/bom-%s.schema.json", version))
}

// schemaDirectory answers for the schemas' URLs, so that nothing is downloaded.
type schemaDirectory string

func (d schemaDirectory) Load(url string) (any, error) {
	// The library leaves out the schema for signatures. Ours has none, so refuse any.
	if strings.HasPrefix(filepath.Base(url), "jsf-") {
		return map[string]any{"definitions": map[string]any{"signature": false}}, nil
	}
	content, err := os.ReadFile(filepath.Join(string(d), filepath.Base(url)))
	if err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(content))
}
