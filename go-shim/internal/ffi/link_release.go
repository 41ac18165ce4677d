//go:build release

package ffi

// #cgo LDFLAGS: ${SRCDIR}/../../../target/release/liboxide_ccm.a -lm -ldl -lpthread
import "C"
