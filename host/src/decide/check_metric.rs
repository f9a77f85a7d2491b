//! Holds a plan's counts and gauges to the metrics that its policy declared.

use std::collections::BTreeMap;

use super::{invalid, oversized};
use crate::model::{Failure, Metric, MetricType, SeriesId, limits};

pub fn check_metric(
    declared: &BTreeMap<String, Metric>,
    r#type: MetricType,
    name: &str,
    labels: &BTreeMap<String, String>,
    value: f64,
) -> Result<SeriesId, Failure> {
    let Some(metric) = declared.get(name) else {
        return invalid(format!("the policy's needs declare no metric {name:?}"));
    };
    if metric.r#type != r#type {
        return invalid(format!("{name} is declared with another type"));
    }
    if !labels.keys().eq(&metric.labels) {
        return invalid(format!("{name} takes exactly the labels {:?}", Vec::from_iter(&metric.labels)));
    }
    if labels.values().any(|text| text.len() > limits::METRIC_TEXT_BYTES) {
        return oversized(format!("a label of {name} is longer than {} bytes", limits::METRIC_TEXT_BYTES));
    }
    if r#type == MetricType::Counter && value < 0.0 {
        return invalid(format!("the counter {name} cannot go down"));
    }
    Ok(SeriesId { name: name.to_owned(), labels: labels.clone() })
}
