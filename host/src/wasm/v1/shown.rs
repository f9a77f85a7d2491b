//! Hands a `Shown` to a policy as the string that it stands for.
//!
//! Wasmtime takes a whole result at once, and has no public way to make a part of it late. So this forwards to `str`
//! through the items that its derive macros use, as Wasmtime itself does for `String`.

#![expect(unsafe_code)]

use std::mem::MaybeUninit;

use wasmtime::Result;
use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext};
use wasmtime::component::{ComponentType, Lower};

use crate::model::Shown;

// SAFETY: every item is that of `str`.
unsafe impl ComponentType for Shown {
    type Lower = <str as ComponentType>::Lower;

    const ABI: CanonicalAbiInfo = <str as ComponentType>::ABI;

    fn typecheck(interface: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        <str as ComponentType>::typecheck(interface, types)
    }
}

// SAFETY: it lowers a `str`, or nothing and fails.
unsafe impl Lower for Shown {
    fn linear_lower_to_flat<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        interface: InterfaceType,
        destination: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        str::linear_lower_to_flat(&self.text()?, context, interface, destination)
    }

    fn linear_lower_to_memory<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        interface: InterfaceType,
        offset: usize,
    ) -> Result<()> {
        str::linear_lower_to_memory(&self.text()?, context, interface, offset)
    }
}
