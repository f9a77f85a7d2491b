//! What one object adds to a sum, kept with the object, so that a sum reads only the objects that have changed.
//!
//! An object's text never changes, and no two lists of paths get one number, so a subtotal is never out of date.
//! Only small whole numbers are kept. They add up exactly, so the order in which they are added makes no difference.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::{Object, SearchPath, digest};

/// With more, a sum of subtotals could pass 2⁵³.
const MOST_OBJECTS: usize = 1 << 22;
const MOST_KNOWN_SUMS: usize = 1024;

/// `None` unless every value is a small whole number. `give_way` is called before each pass over an object.
pub fn whole_sum(objects: &[Object], paths: &[SearchPath], give_way: impl Fn()) -> Option<f64> {
    let number = u64::from(number_of(paths).filter(|_| objects.len() <= MOST_OBJECTS)?);
    let mut sum = 0_i64;
    for object in objects {
        let mut kept = object.subtotal().load(Ordering::Relaxed);
        if kept >> 32 != number {
            kept = number << 32 | u64::from(add_up(object, paths, &give_way)?.cast_unsigned());
            object.subtotal().store(kept, Ordering::Relaxed);
        }
        sum += i64::from((kept as u32).cast_signed());
    }
    Some(sum as f64)
}

fn add_up(object: &Object, paths: &[SearchPath], give_way: impl Fn()) -> Option<i32> {
    let (mut sum, mut size) = (0_i32, 0_i32);
    for path in paths {
        give_way();
        for raw in path.values_in(object.content()) {
            let value: i32 = raw.parse().ok()?;
            size = size.checked_add(value.checked_abs()?)?;
            sum += value;
        }
    }
    Some(sum)
}

/// Never 0. `None` once all numbers are used.
fn number_of(paths: &[SearchPath]) -> Option<u32> {
    static NUMBERS: Mutex<(u32, BTreeMap<u64, u32>)> = Mutex::new((0, BTreeMap::new()));
    let name = digest(Vec::from_iter(paths.iter().map(|SearchPath(path)| path)));
    let (last, known) = &mut *NUMBERS.lock();
    if let Some(number) = known.get(&name) {
        return Some(*number);
    }
    if known.len() >= MOST_KNOWN_SUMS {
        known.clear();
    }
    *last = last.checked_add(1)?;
    known.insert(name, *last);
    Some(*last)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::{Value, json};

    use super::*;

    fn pod(a: Value, b: Value) -> Object {
        Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "a": a, "b": b}))
            .unwrap()
    }

    /// The sum, and how many passes it made.
    fn sum(objects: &[Object], paths: &[&str]) -> (Option<f64>, usize) {
        let paths = Vec::from_iter(paths.iter().map(|path| SearchPath::try_from(path.to_string()).unwrap()));
        let passes = Cell::new(0);
        (whole_sum(objects, &paths, || passes.set(passes.get() + 1)), passes.get())
    }

    #[test]
    fn a_sum_reads_only_what_has_changed_and_never_takes_another_sum_for_its_own() {
        let mut pods = vec![pod(json!([1, 2]), json!(-70)), pod(json!(4), Value::Null)];
        assert_eq!([sum(&pods, &["a"]), sum(&pods, &["a"])], [(Some(7.0), 2), (Some(7.0), 0)]);
        pods[1] = pod(json!(5), json!(10));
        assert_eq!(sum(&pods, &["a"]), (Some(8.0), 1));
        for (paths, wanted) in [(&["b"][..], -60.0), (&["a", "b"], -52.0), (&["a", "a"], 16.0), (&["a"], 8.0)] {
            assert_eq!([sum(&pods, paths).0, sum(&pods, paths).0], [Some(wanted); 2], "{paths:?}");
        }
    }

    #[test]
    fn any_other_value_is_left_to_the_caller() {
        for odd in [json!(0.5), json!("1"), json!(1_u64 << 31), json!([i32::MAX, -1])] {
            assert_eq!(sum(&[pod(json!(1), Value::Null), pod(odd, Value::Null)], &["a"]).0, None);
        }
    }
}
