package testbed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: None
    users: [` + adminUser + `, "system:apiserver"]
  - level: None
    nonResourceURLs: ["*"]
  - level: Metadata
`

// Request is one finished request to the API server.
type Request struct {
	User, Verb string
	// Resource includes the subresource, as in "services/status".
	Resource, Namespace, Name string
	Code                      int
}

// IsWrite reports whether the request tried to change an object. Access and
// token reviews are created too, but store nothing.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.HasSuffix(r.Resource, "reviews")
}

func (c *Cluster) enableAudit() (flags []string, err error) {
	c.auditLog = c.path("audit.log")
	policy := c.path("audit-policy.yaml")
	// The size is in MiB: rotation would lose requests.
	flags = []string{"--audit-policy-file=" + policy, "--audit-log-path=" + c.auditLog, "--audit-log-maxsize=100000"}
	return flags, os.WriteFile(policy, []byte(auditPolicy), 0o600)
}

// Requests returns what anyone but the administrator has asked of the API
// server since ResetRequests. It needs ClusterOptions.Audit. A request is
// recorded just after its reply, and a watch when it ends.
func (c *Cluster) Requests() ([]Request, error) {
	if c.auditLog == "" {
		return nil, errors.New("requests are recorded only with ClusterOptions.Audit")
	}
	log, _, err := c.auditedSinceReset()
	if err != nil {
		return nil, err
	}

	var requests []Request
	for line := range bytes.Lines(log) {
		var event struct {
			Verb           string
			User           struct{ Username string }
			ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		object := event.ObjectRef
		requests = append(requests, Request{
			User:      event.User.Username,
			Verb:      event.Verb,
			Resource:  strings.TrimSuffix(object.Resource+"/"+object.Subresource, "/"),
			Namespace: object.Namespace,
			Name:      object.Name,
			Code:      event.ResponseStatus.Code,
		})
	}
	return requests, nil
}

// Writes returns the Requests that are writes: all of them, or those to the
// named resources, such as "nodes", and their subresources.
func (c *Cluster) Writes(resources ...string) ([]Request, error) {
	requests, err := c.Requests()
	return slices.DeleteFunc(requests, func(r Request) bool {
		parent, _, _ := strings.Cut(r.Resource, "/")
		named := len(resources) == 0 || slices.Contains(resources, parent) || slices.Contains(resources, r.Resource)
		return !named || !r.IsWrite()
	}), err
}

// ResetRequests forgets the requests recorded so far.
func (c *Cluster) ResetRequests() error {
	if c.auditLog == "" {
		return nil
	}
	_, end, err := c.auditedSinceReset()
	if err == nil {
		c.auditOffset.Store(end)
	}
	return err
}

// auditedSinceReset leaves out a last line that is half written. end is where in the file the whole ones end.
func (c *Cluster) auditedSinceReset() (lines []byte, end int64, err error) {
	file, err := os.Open(c.auditLog)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	start, err := file.Seek(c.auditOffset.Load(), io.SeekStart)
	if err != nil {
		return nil, 0, err
	}
	log, err := io.ReadAll(file)
	lines = log[:bytes.LastIndexByte(log, '\n')+1]
	return lines, start + int64(len(lines)), err
}
