//! Reads the Prometheus text format.

#[derive(Clone, Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of the samples of that name which have all these labels; 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let wanted: Vec<_> = labels.iter().map(|(label, value)| format!(",{label}={value:?}")).collect();
        let samples = self.text.lines().filter_map(|line| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let labels = if labels.is_empty() { String::new() } else { format!(",{}", labels.strip_prefix('{')?) };
            wanted.iter().all(|label| labels.contains(label)).then(|| value.parse::<f64>().expect("a sample's value"))
        });
        samples.fold(0.0, |sum, value| sum + value)
    }

    /// [`Self::sum`], for what is counted in whole numbers.
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum(name, labels) as u64
    }
}
