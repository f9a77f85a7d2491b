//! The labels of a series.

pub type Labels = Vec<(&'static str, String)>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// client-go names each queue, and controller-runtime gives it its controller's name.
pub fn queue_labels(controller: &str) -> Labels {
    labels([("controller", controller), ("name", controller)])
}
