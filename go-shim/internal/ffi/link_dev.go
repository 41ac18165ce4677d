//go:build !release

package ffi

// #cgo LDFLAGS: ${SRCDIR}/../../../target/debug/liboxide_ccm.a -lm -ldl -lpthread
import "C"
