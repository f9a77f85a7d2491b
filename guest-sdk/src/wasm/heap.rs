//! An allocator for memory that lasts for one call.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;

/// Enough for most calls.
const ARENA_BYTES: usize = 128 << 10;

/// Hands out a fixed arena front to back, and turns to the usual allocator when that is used up. The usual one
/// starts by growing the memory, and the host cannot rewind an instance that has grown.
pub struct Heap {
    used: Cell<usize>,
    arena: UnsafeCell<MaybeUninit<[u8; ARENA_BYTES]>>,
}

// SAFETY: a policy has one thread.
unsafe impl Sync for Heap {}

impl Heap {
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { used: Cell::new(0), arena: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    fn start(&self) -> *mut u8 {
        self.arena.get().cast()
    }
}

// SAFETY: all live blocks of the arena lie below `used`, and a new one lies above it and within the arena.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let start = self.start().addr();
        let offset = (start + self.used.get()).next_multiple_of(layout.align()) - start;
        if offset.saturating_add(layout.size()) > ARENA_BYTES {
            return unsafe { System.alloc(layout) };
        }
        self.used.set(offset + layout.size());
        self.start().wrapping_add(offset)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let offset = block.addr().wrapping_sub(self.start().addr());
        if offset >= ARENA_BYTES {
            unsafe { System.dealloc(block, layout) }
        } else if offset + layout.size() == self.used.get() {
            self.used.set(offset);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let offset = block.addr().wrapping_sub(self.start().addr());
        if offset >= ARENA_BYTES {
            return unsafe { System.realloc(block, layout, size) };
        }
        if offset + layout.size() == self.used.get() && size <= ARENA_BYTES - offset {
            self.used.set(offset + size);
            return block;
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
