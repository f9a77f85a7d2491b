use crate::controller::queue::{Breaker, HotLoop};
use crate::model::{FieldPath, Key, Kind, Target};

fn write(breaker: &mut Breaker, object: &str, fields: &[&str]) -> Option<HotLoop> {
    let fields = fields.iter().map(|field| FieldPath::parse(field).unwrap()).collect();
    breaker.record(&[(Target::new(&Kind::pod(), &Key::parse(object)), fields)])
}

#[test]
fn the_tenth_rewrite_is_slowed_by_a_second_and_later_ones_by_up_to_five_minutes() {
    let mut breaker = Breaker::default();
    let delays: Vec<_> =
        (0..20).map(|_| write(&mut breaker, "a/x", &["status.at"]).map(|hot| hot.delay.as_secs())).collect();
    assert_eq!(delays[..9], [None; 9]);
    assert_eq!(delays[9..], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300].map(Some));
}

#[test]
fn the_warning_names_only_the_fields_that_loop() {
    let mut breaker = Breaker::default();
    let last =
        (0..10).filter_map(|pass| write(&mut breaker, "a/x", &["status.at", &format!("status.step{pass}")])).last();
    assert_eq!(
        last.unwrap().message(),
        "every reconcile rewrites status.at of Pod a/x and so causes the next; slowing it down"
    );
}

#[test]
fn work_that_moves_on_to_other_objects_or_fields_is_no_loop() {
    let mut breaker = Breaker::default();
    for pass in 0..2000 {
        assert_eq!(write(&mut breaker, &format!("a/x{pass}"), &["spec.image"]), None);
        assert_eq!(write(&mut breaker, "a/x", &[&format!("data.item{pass}")]), None);
    }
}

#[test]
fn an_outside_change_starts_the_count_again_and_an_idle_pass_does_not() {
    let mut breaker = Breaker::default();
    (0..9).for_each(|_| drop(write(&mut breaker, "a/x", &["spec.size"])));
    assert_eq!(write(&mut breaker, "a/x", &[]), None);
    assert!(write(&mut breaker, "a/x", &["spec.size"]).is_some());
    breaker.reset();
    assert_eq!(write(&mut breaker, "a/x", &["spec.size"]), None);
}
