package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"oxide-ccm/test/testbed"
)

var benchmarkLine = regexp.MustCompile(`(?m)^BenchmarkInstanceExists\S*\s+\d+\s+([\d.]+) ns/op`)

// coreCall is the one figure that cannot be seen from outside. It comes from this checkout, not from the binary.
func (b *bench) coreCall(ctx context.Context) error {
	if !b.ours {
		b.report.note("The call from Go to the core is left out: the binary is not this project's.")
		return nil
	}
	shim, err := testbed.RepoPath("go-shim")
	if err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, "go", "test", "-C", shim, "-tags", b.coreTags, "-run", "^$",
		"-bench", "BenchmarkInstanceExists$", "-count", strconv.Itoa(b.runs), "./internal/core").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	runs, err := microseconds(string(output))
	if err != nil {
		return err
	}
	b.report.add(measure("One call from Go to the core and back", "µs", medianOf(runs)).under(50))
	return nil
}

// microseconds reads the time of one operation from each result in the output of go test.
func microseconds(output string) ([]float64, error) {
	var runs []float64
	for _, match := range benchmarkLine.FindAllStringSubmatch(output, -1) {
		nanoseconds, err := strconv.ParseFloat(match[1], 64)
		if err != nil {
			return nil, err
		}
		runs = append(runs, nanoseconds/1000)
	}
	if runs == nil {
		return nil, fmt.Errorf("go test gave no result:\n%s", output)
	}
	return runs, nil
}
