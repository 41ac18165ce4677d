// Package ffi calls the Rust core. It is the only package that uses cgo.
package ffi

// #cgo CFLAGS: -I${SRCDIR}/../../../include
// #include "oxide_ccm.h"
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// DefaultTimeout bounds a call whose context has no deadline.
const DefaultTimeout = time.Minute

// Error is a failure that the core reports.
type Error struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Fatal says that the core cannot go on without this request, and that sending it again will not help.
	Fatal bool `json:"fatal"`
}

func (e *Error) Error() string { return e.Message }

// Is lets callers treat the core's deadlines and cancellations like Go's own.
func (e *Error) Is(target error) bool {
	return (e.Kind == "cancelled" && errors.Is(target, context.Canceled)) ||
		(e.Kind == "deadline" && errors.Is(target, context.DeadlineExceeded))
}

// Handle is an open core. It is safe for concurrent use, also with Close.
type Handle uint64

var (
	lastCall atomic.Uint64
	// lateReplies has a channel for each call that waits.
	lateReplies sync.Map
)

// lateReply makes the channel for whichever side comes first, since the reply may be there before its caller expects one.
func lateReply(call C.uint64_t) chan C.OxideCcmBuffer {
	late, _ := lateReplies.LoadOrStore(call, make(chan C.OxideCcmBuffer, 1))
	return late.(chan C.OxideCcmBuffer)
}

// deliverLateReplies starts the only goroutine that waits inside the core, and so holds a thread.
var deliverLateReplies = sync.OnceFunc(func() {
	go func() {
		for {
			next := C.oxide_ccm_next_reply()
			lateReply(next.call) <- next.reply
		}
	}()
})

// Open opens a core with JSON options, and decodes the reply into result.
func Open(options []byte, result any) error {
	if linked := C.oxide_ccm_abi_version(); linked != C.OXIDE_CCM_ABI_VERSION {
		return fmt.Errorf("the core has ABI version %d and the shim %d; rebuild with make build", linked, C.OXIDE_CCM_ABI_VERSION)
	}
	return decode(C.oxide_ccm_open(pointer(options), C.size_t(len(options))), result)
}

// Close ends the core's work and fails its calls in flight.
func (h Handle) Close() {
	C.oxide_ccm_close(C.uint64_t(h))
}

// Call sends one JSON request, and decodes the reply into result unless that is nil.
func (h Handle) Call(ctx context.Context, request []byte, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timeout := DefaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline), 0) + time.Millisecond
	}
	call := C.uint64_t(lastCall.Add(1))
	reply := C.oxide_ccm_call(C.uint64_t(h), call, C.uint64_t(timeout.Milliseconds()), pointer(request), C.size_t(len(request)))
	if reply.data == nil {
		deliverLateReplies()
		late := lateReply(call)
		defer lateReplies.Delete(call)
		select {
		case reply = <-late:
		case <-ctx.Done():
			C.oxide_ccm_cancel(C.uint64_t(h), call)
			reply = <-late
		}
	}

	err := decode(reply, result)
	if errors.Is(err, context.Canceled) {
		return ctx.Err()
	}
	return err
}

func pointer(data []byte) *C.uint8_t {
	return (*C.uint8_t)(unsafe.SliceData(data))
}

// decode frees the reply. Nothing may keep pointing into it, and encoding/json copies what it keeps.
func decode(reply C.OxideCcmBuffer, result any) error {
	defer C.oxide_ccm_free(reply)
	envelope := struct {
		OK    any    `json:"ok"`
		Error *Error `json:"error"`
	}{OK: result}
	if err := json.Unmarshal(unsafe.Slice((*byte)(reply.data), reply.len), &envelope); err != nil {
		return fmt.Errorf("malformed reply from the core: %w", err)
	}
	if envelope.Error != nil {
		return envelope.Error
	}
	return nil
}
