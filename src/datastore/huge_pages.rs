//! Huge pages save a query on files about a tenth of its time. All other work, which touches little fresh memory, they
//! only make slower and larger.

/// A wish, which the system is free to ignore.
pub fn allow_huge_pages(#[allow(unused_variables)] is_allowed: bool) {
    #[cfg(target_os = "linux")]
    {
        let (is_disabled, unused) = (libc::c_ulong::from(!is_allowed), libc::c_ulong::MIN);
        // SAFETY: the call takes no pointer, and changes only how memory is backed.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, is_disabled, unused, unused, unused) };
    }
}
