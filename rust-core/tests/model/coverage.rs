//! What the histories must contain, or their checks would pass for want of a chance to fail.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Seen {
    Detach,
    DualStackDetach,
    DetachDuringFaults,
    AddressesOnTwoNodes,
    AimedRefusal,
    AimedHang,
    HangWithEffect,
    HangWithoutEffect,
    FailoverDueDuringHang,
    BorrowedFromFailedNode,
    ServiceVanished,
    OrphanReleased,
}
