//! What every kind of topic promises. The real brokers are those of `scripts/brokers start`.

mod bed;
mod faults;
mod halo;
mod large;
mod migration;
mod plain;
mod records;
mod watch;

pub use bed::Running;

macro_rules! suite {
    ($($(#[$skip:meta])? $kind:ident),+) => {$(
        mod $kind {
            suite!(@cases $(#[$skip])? $kind: plain records_come_back_untouched_and_in_order_for_each_key);
            suite!(@cases $(#[$skip])? $kind: plain the_plan_is_stored_and_never_changes);
            suite!(@cases $(#[$skip])? $kind: plain a_group_commits_its_offsets);
            suite!(@cases $(#[$skip])? $kind: plain what_waits_in_a_pipe_is_not_committed);
            suite!(@cases $(#[$skip])? $kind: plain a_slow_pipe_is_prompt_and_signals_stop_cleanly);
            suite!(@cases $(#[$skip])? $kind: plain envelopes_windows_and_other_producers);
            suite!(@cases $(#[$skip])? $kind: plain a_topic_is_an_input);
            suite!(@cases $(#[$skip])? $kind: records plain_objects_stay_as_they_came_and_later_runs_need_no_flags);
            suite!(@cases $(#[$skip])? $kind: records a_relay_reads_any_mixture_by_the_stored_format);
            suite!(@cases $(#[$skip])? $kind: watch a_hot_cell_is_told_from_chance_and_from_a_slow_group);
            suite!(@cases $(#[$skip])? $kind: large events_are_chunked_and_come_back_whole);
            suite!(@cases $(#[$skip])? $kind: large with_no_key_an_events_chunks_take_one_turn);
            suite!(@cases $(#[$skip])? $kind: large a_huge_part_is_kept_whole_and_replayed_by_claim);
            suite!(@cases $(#[$skip])? $kind: large a_commit_never_passes_an_unfinished_group);
            suite!(@cases $(#[$skip])? $kind: large a_group_expires_on_a_timer_and_not_for_being_behind);
            suite!(@cases $(#[$skip])? $kind: halo each_partition_sees_its_neighbours_and_later_runs_need_no_flag);
            suite!(@cases $(#[$skip])? $kind: halo nothing_counts_a_copy_as_an_event);
            suite!(@cases $(#[$skip])? $kind: halo copies_survive_chunks_and_claims_and_are_no_dead_letters);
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

/// The mock cannot make topics, list groups or search by time.
macro_rules! operations {
    ($($(#[$skip:meta])? $name:ident: $kind:ident),+) => {$(
        mod $name {
            suite!(@cases $(#[$skip])? $kind: migration a_group_crosses_and_clients_of_the_old_name_follow);
            suite!(@cases $(#[$skip])? $kind: migration running_clients_follow_and_a_late_producer_keeps_its_order);
            suite!(@cases $(#[$skip])? $kind: migration an_abort_loses_nothing_and_the_migration_can_start_again);
            suite!(@cases $(#[$skip])? $kind: migration other_clients_are_delivered_and_hold_up_the_finish);
            suite!(@cases $(#[$skip])? $kind: migration the_first_name_leads_to_the_latest_migration);
            suite!(@cases $(#[$skip])? $kind: migration two_operators_agree_and_empty_topics_cross);
            suite!(@cases $(#[$skip])? $kind: records a_migration_passes_the_settings_on);
            suite!(@cases $(#[$skip])? $kind: halo a_migration_copies_by_each_topics_own_borders);
            suite!(@cases $(#[$skip])? $kind: halo a_new_topic_keeps_the_halo_that_it_was_created_with);
            suite!(@cases $(#[$skip])? $kind: watch a_plan_is_learned_from_the_newest_events_in_their_order);
            suite!(@cases $(#[$skip])? $kind: watch a_plan_is_learned_from_a_span_of_time);
        }
    )+};
}

operations!(
    operated_directory: directory,
    #[ignore = "needs `scripts/brokers start`"]
    operated_kafka: kafka,
    #[ignore = "needs `scripts/brokers start`"]
    operated_redis: redis,
    #[ignore = "needs `scripts/brokers start`, and SSL_CERT_FILE"]
    operated_redis_cluster: redis_cluster
);
