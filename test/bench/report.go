package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

type verdict string

const (
	met    verdict = "met"
	missed verdict = "MISSED"
	// unable is the controller's doing, and failed the benchmark's.
	unable verdict = "UNABLE"
	failed verdict = "FAILED"
)

// figure is one number and the runs behind it.
type figure struct {
	Name  string    `json:"name,omitempty"`
	Value float64   `json:"value"`
	Runs  []float64 `json:"runs,omitempty"`
}

func medianOf(runs []float64) *figure { return &figure{Value: median(runs), Runs: runs} }
func worstOf(runs []float64) *figure  { return &figure{Value: slices.Max(runs), Runs: runs} }

// row is a line of the table. One with no target is for information.
type row struct {
	Work     string  `json:"work"`
	Unit     string  `json:"unit,omitempty"`
	Measured *figure `json:"measured,omitempty"`
	Baseline *figure `json:"baseline,omitempty"`
	Ratio    float64 `json:"ratio,omitempty"`
	Target   string  `json:"target,omitempty"`
	Verdict  verdict `json:"verdict,omitempty"`
}

func measure(work, unit string, measured *figure) row {
	return row{Work: work, Unit: unit, Measured: measured}
}

func (r row) judge(ok bool, target string) row {
	r.Target, r.Verdict = strings.TrimSpace(target), missed
	if ok {
		r.Verdict = met
	}
	return r
}

func (r row) atMost(limit float64) row {
	return r.judge(r.Measured.Value <= limit, fmt.Sprintf("at most %g %s", limit, r.Unit))
}

func (r row) under(limit float64) row {
	return r.judge(r.Measured.Value < limit, fmt.Sprintf("under %g %s", limit, r.Unit))
}

func (r row) beside(name string, runs []float64) row {
	r.Baseline = &figure{Name: name, Value: median(runs), Runs: runs}
	return r
}

// within allows a multiple of the baseline.
func (r row) within(factor float64) row {
	r.Ratio = r.Measured.Value / r.Baseline.Value
	return r.judge(r.Ratio <= factor, fmt.Sprintf("at most %gx", factor))
}

func (r row) fasterBy(factor float64) row {
	r.Ratio = r.Baseline.Value / r.Measured.Value
	return r.judge(r.Ratio >= factor, fmt.Sprintf("at least %gx faster", factor))
}

// number gives three significant digits, and never an exponent.
func number(value float64) string {
	if value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))), 64)
}

func (r row) cells() []string {
	var measured, baseline, ratio string
	if r.Measured != nil {
		measured = number(r.Measured.Value) + " " + r.Unit
	}
	if r.Baseline != nil {
		baseline = fmt.Sprintf("%s %s (%s)", number(r.Baseline.Value), r.Unit, r.Baseline.Name)
	}
	if r.Ratio != 0 {
		ratio = number(r.Ratio) + "x"
	}
	return []string{r.Work, measured, baseline, ratio, r.Target, string(r.Verdict)}
}

type report struct {
	Began      time.Time         `json:"began"`
	Controller string            `json:"controller"`
	Flags      map[string]string `json:"flags"`
	Hardware   hardware          `json:"hardware"`
	Rows       []row             `json:"rows"`
	Notes      []string          `json:"notes"`
}

func newReport(binary string) report {
	r := report{Began: time.Now().UTC(), Controller: binary, Flags: map[string]string{}, Hardware: readHardware()}
	flag.VisitAll(func(f *flag.Flag) { r.Flags[f.Name] = f.Value.String() })
	return r
}

// add also logs the rows, so that a long run shows its results as they come.
func (r *report) add(rows ...row) {
	r.Rows = append(r.Rows, rows...)
	for _, added := range rows {
		log.Print(strings.Join(added.cells(), " | "))
	}
}

func (r *report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *report) write(out io.Writer, jsonPath string) error {
	fmt.Fprintf(out, "%s\n%s\nMedians of %s runs unless marked. Simulated rack, %s a call.\n\n",
		r.Controller, r.Hardware, r.Flags["runs"], r.Flags["latency"])
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tMEASURED\tBASELINE\tRATIO\tTARGET\tVERDICT")
	for _, line := range r.Rows {
		fmt.Fprintln(table, strings.Join(line.cells(), "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(out)
	for _, note := range r.Notes {
		fmt.Fprintln(out, "-", note)
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if jsonPath != "" {
		return os.WriteFile(jsonPath, append(encoded, '\n'), 0o644)
	}
	_, err = fmt.Fprintf(out, "\n%s\n", encoded)
	return err
}
