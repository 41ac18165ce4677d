package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

type hardware struct {
	CPU       string  `json:"cpu"`
	Cores     int     `json:"cores"`
	MemoryGiB float64 `json:"memory_gib"`
	System    string  `json:"system"`
	// Load is the one-minute load average before the run. It shows a machine that was not quiet.
	Load float64 `json:"load"`
}

// readHardware leaves out what the system does not tell.
func readHardware() hardware {
	var system unix.Sysinfo_t
	var name unix.Utsname
	_, _ = unix.Sysinfo(&system), unix.Uname(&name)
	cpu, _ := procField("/proc/cpuinfo", "model name")
	return hardware{
		CPU:       cpu,
		Cores:     runtime.NumCPU(),
		MemoryGiB: float64(system.Totalram) * float64(system.Unit) / (1 << 30),
		System:    fmt.Sprintf("Linux %s %s", unix.ByteSliceToString(name.Release[:]), runtime.GOARCH),
		Load:      float64(system.Loads[0]) / (1 << unix.SI_LOAD_SHIFT),
	}
}

func (h hardware) String() string {
	return fmt.Sprintf("%s, %d cores, %.0f GiB, %s, load %.2f at the start", h.CPU, h.Cores, h.MemoryGiB, h.System, h.Load)
}

// procField reads the first "key: value" line with this key.
func procField(path, key string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(content)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, key)
}

// memoryMiB reads a field such as VmRSS.
func memoryMiB(pid int, key string) (float64, error) {
	field, err := procField(fmt.Sprintf("/proc/%d/status", pid), key)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(field, " kB"), 64)
	return kib / 1024, err
}

// cpuTime reads the clock that clock_getcpuclockid(3) names. /proc counts only in steps of 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used)
	return time.Duration(used.Nano()), err
}
