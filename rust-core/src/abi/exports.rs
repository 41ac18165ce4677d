//! The C ABI, and the only unsafe code in the core.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::Value;

use super::handles;
use super::requests::Reply;
use crate::base::error::{Error, Result};

/// The version of these functions and of the JSON that they carry.
pub const OXIDE_CCM_ABI_VERSION: u32 = 2;

/// A JSON reply, `{"ok": ...}` or `{"error": {"kind": ..., "message": ...}}`.
/// It belongs to the caller, who passes it to `oxide_ccm_free` once.
#[repr(C)]
pub struct OxideCcmBuffer {
    pub data: *mut u8,
    pub len: usize,
}

/// The reply to a call that had to wait.
#[repr(C)]
pub struct OxideCcmLateReply {
    pub call: u64,
    pub reply: OxideCcmBuffer,
}

/// The ABI version that the library was built with.
#[unsafe(no_mangle)]
pub extern "C" fn oxide_ccm_abi_version() -> u32 {
    OXIDE_CCM_ABI_VERSION
}

/// Opens a core with JSON options. The reply holds its handle. Nothing is written to Oxide.
///
/// # Safety
/// `options` is null, or readable for `len` bytes until the call returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxide_ccm_open(options: *const u8, len: usize) -> OxideCcmBuffer {
    // SAFETY: the caller's promise is the one that `borrow` needs.
    reply(caught(|| handles::open(unsafe { borrow(options, len) })))
}

/// Ends a core's work. Its calls in flight, and later ones, fail with the kind `closed`.
#[unsafe(no_mangle)]
pub extern "C" fn oxide_ccm_close(handle: u64) {
    let _ = catch_unwind(|| handles::close(handle));
}

/// Makes one JSON request. If the reply's `data` is null, the real one comes from `oxide_ccm_next_reply`,
/// at the latest on its cancellation or its timeout. Any thread may call it.
/// `call` is the caller's own number, unique among the calls in flight on all handles.
///
/// # Safety
/// `request` is null, or readable for `len` bytes until the call returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxide_ccm_call(
    handle: u64,
    call: u64,
    timeout_ms: u64,
    request: *const u8,
    len: usize,
) -> OxideCcmBuffer {
    // SAFETY: the caller's promise is the one that `borrow` needs.
    let result =
        caught(|| handles::call(handle, call, Duration::from_millis(timeout_ms), unsafe { borrow(request, len) }));
    result.transpose().map_or(OxideCcmBuffer { data: std::ptr::null_mut(), len: 0 }, reply)
}

/// Blocks until a call that had to wait has ended, whatever its handle. Each reply is given once.
#[unsafe(no_mangle)]
pub extern "C" fn oxide_ccm_next_reply() -> OxideCcmLateReply {
    let (call, result) = handles::next_reply();
    OxideCcmLateReply { call, reply: reply(result) }
}

/// Ends a call's wait, if it has not ended. It still gets a reply.
/// A request that Oxide has already received may still take effect.
#[unsafe(no_mangle)]
pub extern "C" fn oxide_ccm_cancel(handle: u64, call: u64) {
    let _ = catch_unwind(|| handles::cancel(handle, call));
}

/// Frees a reply.
///
/// # Safety
/// `buffer` came unchanged from this library and has not been freed, or its `data` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxide_ccm_free(buffer: OxideCcmBuffer) {
    if !buffer.data.is_null() {
        // SAFETY: `reply` made this pointer and length from a boxed slice.
        drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.data, buffer.len)) });
    }
}

/// # Safety
/// `data` is null, or readable for `len` bytes during `'a`.
unsafe fn borrow<'a>(data: *const u8, len: usize) -> &'a [u8] {
    // Go passes an empty slice as null, which `from_raw_parts` forbids.
    if data.is_null() {
        return &[];
    }
    // SAFETY: it is not null, and the caller vouches for the rest.
    unsafe { std::slice::from_raw_parts(data, len) }
}

fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::from_panic(payload)))
}

fn reply(result: Result<Value>) -> OxideCcmBuffer {
    let bytes = serde_json::to_vec(&Reply::from(result)).unwrap_or_default().into_boxed_slice();
    OxideCcmBuffer { len: bytes.len(), data: Box::into_raw(bytes).cast() }
}
