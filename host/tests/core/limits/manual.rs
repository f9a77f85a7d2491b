//! A limit gets into the manual only together with its test.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// The first cell of each row, and the tests of its boundary.
const TESTS: &[(&str, &[&str])] = &[
    ("A manifest file", &["a_manifest_file_has_so_many_bytes_and_values"]),
    ("A test case, or a file of its objects", &["a_test_case_has_so_many_bytes_and_values"]),
    ("Nesting", &["a_file_nests_so_deep"]),
    ("What anchors and aliases copy in one file", &["aliases_copy_so_many_bytes_and_values"]),
    ("Policies in a controller", &["a_controller_has_so_many_policies"]),
    ("Sources, writes, calls, namespaces or predicates in one list", &["a_list_has_so_many_entries"]),
    ("`workers`", &["a_controller_has_so_many_workers"]),
    ("`shards`", &["a_controller_has_so_many_shards"]),
    ("Controllers with `shards`, under one leader", &["the_leaders_lease_has_room_for_so_many_sharded_controllers"]),
    ("A selector or a field path", &["a_selector_or_a_path_is_so_long_and_so_deep"]),
    ("A module", &["a_module_is_so_large"]),
    ("The answer of `configure`", &["the_answer_of_configure_is_so_long"]),
    ("A package", &["a_package_has_so_many_files_and_bytes"]),
    ("A file in a package", &["a_package_has_so_many_files_and_bytes"]),
    ("An OCI manifest, or the answer to a login", &["no_answer_is_read_past_its_limit"]),
    (
        "Processor time",
        &["a_policy_may_ask_for_so_much_time_and_memory", "a_call_within_its_time_passes_and_one_past_it_does_not"],
    ),
    ("Memory", &["a_policy_may_ask_for_so_much_time_and_memory", "a_call_may_grow_to_its_limit_and_no_page_more"]),
    (
        "Memory of all calls together",
        &[
            "the_largest_call_goes_on_and_the_other_runs_again_after_it",
            "a_call_that_runs_again_for_the_budget_does_not_fail_and_leaves_one_trace",
        ],
    ),
    ("Call stack", &["the_call_stack_is_half_a_mebibyte"]),
    ("Reads", &["questions_past_a_limit_end_the_call"]),
    ("Bytes read", &["a_call_reads_so_many_bytes"]),
    ("Objects read with `cache: false`", &["questions_past_a_limit_end_the_call"]),
    ("Random bytes", &["a_call_gets_so_many_random_bytes"]),
    ("A query", &["a_query_is_so_long"]),
    ("One [question](dispatch.md) of a Go, TypeScript or Python policy", &["a_question_may_take_so_much_once_parsed"]),
    ("Log lines that are kept", &["so_many_log_lines_are_kept_and_so_much_of_each"]),
    ("Log lines in all", &["questions_past_a_limit_end_the_call"]),
    ("Log lines of all of a controller's calls", &["a_burst_passes_and_then_a_steady_rate_and_the_rest_is_counted"]),
    ("A search's document", &["the_document_of_a_search_is_so_long"]),
    ("Parts of a filter, and paths of an order, a sum or `fields`", &["a_search_has_so_many_parts"]),
    ("A page", &["a_page_ends_with_the_result_that_fills_it"]),
    ("Changes handed to one call", &["a_batch_ends_at_a_thousand_changes_or_a_full_page"]),
    ("Changes kept for one controller", &["so_many_changes_are_kept_and_a_large_one_counts_as_several"]),
    ("The whole result", &["a_result_past_a_limit_is_refused", "a_plan_may_take_so_much_once_parsed"]),
    ("Keys for one event", &["a_result_past_a_limit_is_refused"]),
    ("A key's name or namespace", &["a_result_past_a_limit_is_refused"]),
    ("Actions in a plan", &["a_result_past_a_limit_is_refused"]),
    ("One object or patch", &["a_result_past_a_limit_is_refused"]),
    (
        "Nesting of an object or patch",
        &["both_ways_in_stop_at_the_same_depth", "nesting_by_any_operation_stops_at_the_limit"],
    ),
    ("What one JSON Patch copies", &["copies_stop_at_the_limit"]),
    (
        "What a plan's JSON Patches and repeated writes to one object go through",
        &["a_plan_of_patches_that_each_copy_much_is_refused"],
    ),
    ("A timer", &["a_result_past_a_limit_is_refused", "a_timer_is_raised_to_the_shortest"]),
    ("The message of a condition, and of an Event", &["a_message_is_cut_to_so_many_bytes"]),
    (
        "Passes that rewrite the same field",
        &["the_tenth_rewrite_is_slowed_by_a_second_and_later_ones_by_up_to_five_minutes"],
    ),
    (
        "Passes in a row that create objects without reading the last ones, or only replace them",
        &[
            "creating_without_looking_is_slowed_on_the_breakers_curve",
            "deleting_what_was_just_made_is_slowed_in_one_pass_or_in_two",
        ],
    ),
    (
        "Passes in a row that create objects in any way",
        &["work_that_reads_what_it_made_is_slowed_only_after_a_thousand_passes"],
    ),
    ("Keys that each create the next", &["the_tenth_link_of_a_chain_waits_unless_something_outside_woke_a_link"]),
    (
        "Reverts of one field by one other manager",
        &["the_tenth_revert_is_slowed_on_the_breakers_curve_however_long_the_delays_grow"],
    ),
    ("Different Events for one object", &["an_object_gets_a_hundred_events_at_once_and_then_one_every_ten_seconds"]),
    ("Requests for one repeated Event", &["repeats_are_counted_without_a_request_also_while_the_event_is_under_way"]),
    ("Events of one controller that wait to be sent", &["full_namespaces_and_objects_leave_room_for_the_others"]),
    (
        "Retries of an Event after a 429, a 5xx or no reply",
        &["only_a_failure_that_may_pass_is_retried_and_for_a_minute_and_a_half"],
    ),
    ("Calls of one key that are pending or have a result", &["a_request_past_a_limit_is_refused"]),
    (
        "Calls under way for one grant",
        &["a_grant_has_so_many_calls_under_way", "each_controller_and_grant_has_its_own_slots"],
    ),
    ("A call's id", &["a_request_past_a_limit_is_refused"]),
    ("A call's timeout", &["limits_are_exact"]),
    ("A request's body, and its TLS settings", &["limits_are_exact", "the_tls_settings_of_a_request_are_so_long"]),
    ("A request's path and headers", &["limits_are_exact"]),
    ("A response", &["the_limit_on_a_response_is_exact", "a_response_may_have_as_many_headers_as_a_request"]),
    ("The responses kept for one key", &["the_answers_kept_for_a_key_are_bounded_and_forgetting_makes_room"]),
    ("The pause between two requests of a poll", &["a_poll_is_neither_too_fast_nor_too_slow"]),
    ("A command", &["a_command_is_so_long"]),
    ("A command's standard output, and its standard error", &["a_commands_output_is_cut_at_the_limit"]),
    ("Declared metrics", &["a_policy_declares_so_many_metrics_and_labels"]),
    ("A label's value", &["a_plan_keeps_to_its_grants_and_its_declared_metrics_whose_labels_are_so_long"]),
    ("Series", &["so_many_series_are_kept_and_an_object_that_goes_makes_room"]),
    ("A request for admission, and for conversion", &["a_request_is_so_large"]),
    ("Warnings of one reply, and causes of one denial", &["a_reply_has_so_many_warnings_and_causes"]),
    (
        "Live decisions that wait for a candidate",
        &["the_backlog_holds_so_many_trials_and_bytes_and_the_rest_is_owed_once_for_each_object"],
    ),
    ("How one decision differs", &["a_difference_is_told_in_so_many_lines_of_so_many_bytes"]),
    ("How all objects differ", &["past_the_room_for_text_objects_are_still_counted_and_deleting_gives_it_back"]),
    ("Indexes of one cache", &["indexes_are_bounded_shared_out_and_freed_with_their_last_user"]),
    ("Problems that one file reports", &["one_file_brings_only_so_many_problems"]),
    (
        "Objects that get an Event for one [left finalizer](operations.md#releasing-finalizers), in one list",
        &["a_hundred_stranded_objects_get_an_event_and_the_log_counts_all"],
    ),
    ("Watches", &["a_controller_whose_watches_pass_the_hard_limit_waits_alone_and_starts_once_it_fits"]),
    ("Time for which work may stand still", &["only_work_that_stands_still_for_the_whole_limit_is_stuck"]),
    (
        "Output that waits for its reader",
        &["a_stalled_writer_costs_only_what_does_not_fit_and_the_rest_keeps_its_order"],
    ),
    ("Connections to `--listen`", &["a_probe_gets_through_beside_any_number_of_costly_and_half_sent_requests"]),
    ("A client's time there", &["a_client_that_is_silent_slow_idle_or_never_reads_is_cut_off"]),
    (
        "Requests for metrics, the page and explanations",
        &["a_probe_gets_through_beside_any_number_of_costly_and_half_sent_requests"],
    ),
];

#[test]
fn every_limit_in_the_manual_has_a_test() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manual = fs::read_to_string(checkout.join("docs/limits.md")).unwrap();
    let tables = manual.split("\n\n").filter(|block| block.starts_with("| what | limit |"));
    let rows = tables.flat_map(|table| table.lines().skip(2)).map(|row| row.split('|').nth(1).unwrap().trim());
    assert_eq!(Vec::from_iter(rows), Vec::from_iter(TESTS.iter().map(|(row, _)| *row)));

    let mut source = String::new();
    for entry in ["host/src", "host/tests", "tests/e2e"].iter().flat_map(|folder| WalkDir::new(checkout.join(folder))) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            source += &fs::read_to_string(path).unwrap();
        }
    }
    let named = TESTS.iter().flat_map(|(_, tests)| *tests);
    let missing: Vec<_> = named.filter(|test| !source.contains(&format!("fn {test}("))).collect();
    assert!(missing.is_empty(), "no such tests: {missing:?}");
}
