//! What every kind of topic promises. The real brokers are those of `scripts/brokers start`.

mod bed;
mod faults;
mod large;
mod plain;

pub use bed::Running;

macro_rules! suite {
    ($($(#[$skip:meta])? $kind:ident),+) => {$(
        mod $kind {
            suite!(@cases $(#[$skip])? $kind: plain records_come_back_untouched_and_in_order_for_each_key);
            suite!(@cases $(#[$skip])? $kind: plain the_plan_is_stored_and_never_changes);
            suite!(@cases $(#[$skip])? $kind: plain a_group_keeps_its_place);
            suite!(@cases $(#[$skip])? $kind: plain a_slow_pipe_is_prompt_and_signals_stop_cleanly);
            suite!(@cases $(#[$skip])? $kind: plain envelopes_windows_and_other_producers);
            suite!(@cases $(#[$skip])? $kind: plain a_topic_is_an_input);
            suite!(@cases $(#[$skip])? $kind: large events_are_chunked_and_come_back_whole);
            suite!(@cases $(#[$skip])? $kind: large a_huge_part_is_kept_whole_and_replayed_by_claim);
            suite!(@cases $(#[$skip])? $kind: large a_commit_never_passes_an_unfinished_group);
            suite!(@cases $(#[$skip])? $kind: large a_group_expires_on_a_timer_and_not_for_being_behind);
        }
    )+};
    (@cases $(#[$skip:meta])? $kind:ident: $module:ident $case:ident) => {
        #[test]
        $(#[$skip])?
        fn $case() {
            super::$module::$case(&super::bed::Bed::$kind());
        }
    };
}

suite!(
    directory,
    mock,
    #[ignore = "needs `scripts/brokers start`"]
    kafka,
    #[ignore = "needs `scripts/brokers start`"]
    redis,
    #[ignore = "needs `scripts/brokers start`, and SSL_CERT_FILE"]
    redis_cluster
);
