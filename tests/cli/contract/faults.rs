//! Errors injected into librdkafka's mock cluster.

use rdkafka::types::RDKafkaApiKey::{Fetch, OffsetCommit, Produce};
use rdkafka::types::RDKafkaRespErr::*;

use super::bed::Bed;
use super::plain::{sorted, towns};
use crate::support::{SAN_FRANCISCO, eventually, json_lines};

#[test]
fn passing_errors_lose_nothing_and_repeat_nothing() {
    let (bed, plain) = (Bed::mock(), Bed::directory());
    let (mock, input) = (bed.mock.as_ref().unwrap(), towns(&bed, 2000));
    bed.create("");
    let errors = [
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR__TRANSPORT,
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
    ];
    mock.request_errors(Produce, &errors);
    bed.feed("produce - --to TOPIC -X batch.num.messages=100", &input).ok();
    plain.create(&input);
    mock.request_errors(Fetch, &errors[1..]);
    assert!(bed.run("consume TOPIC --until-end").ok() == plain.run("consume TOPIC").ok());
    mock.request_errors(OffsetCommit, &[RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS]);
    assert_eq!(sorted(&bed.run("consume TOPIC --until-end --group g").ok()), sorted(&input));
    assert_eq!(bed.run("consume TOPIC --until-end --group g").ok(), "");
}

#[test]
fn a_message_that_the_broker_refuses_becomes_a_dead_letter() {
    let bed = Bed::mock();
    bed.create("");
    bed.mock.as_ref().unwrap().request_errors(Produce, &[RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE]);
    bed.feed("produce - --to TOPIC", SAN_FRANCISCO).fails(3, "refused 1 message");
    let letter = &json_lines(&bed.run("dead-letters list TOPIC").ok())[0];
    assert!(letter["kind"] == "refused" && letter["record"] == SAN_FRANCISCO);
    bed.run("dead-letters replay TOPIC").ok();
    assert_eq!(bed.run("consume TOPIC --until-end").ok().trim(), SAN_FRANCISCO);
}

#[test]
fn a_halo_copy_that_the_broker_refuses_stops_the_producer() {
    let bed = Bed::mock();
    bed.run("produce - --to TOPIC --partitions 4 --halo 100km").ok();
    bed.mock.as_ref().unwrap().request_errors(Produce, &[RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE; 2]);
    bed.feed("produce - --to TOPIC", SAN_FRANCISCO).fails(1, "stopped after writing");
}

#[test]
fn a_dead_broker_is_an_error_with_the_acknowledged_count() {
    let bed = Bed::mock();
    bed.create("");
    let (mut producer, mut consumer) =
        (bed.start("produce - --to TOPIC --timeout 2s"), bed.start("consume TOPIC --timeout 2s"));
    producer.write(SAN_FRANCISCO);
    eventually(|| {
        bed.run("consume TOPIC --until-end").ok().lines().count() == consumer.prints(1).len()
    });
    bed.mock.as_ref().unwrap().broker_down(1).unwrap();
    producer.write(SAN_FRANCISCO);
    assert_eq!((producer.status(), consumer.status()), (Some(1), Some(1)));
    producer.tells("stopped after writing 1 record");
    consumer.tells("did not answer within 2 s");
    bed.feed("produce - --to TOPIC --timeout 500ms", SAN_FRANCISCO).fails(1, "did not answer");
}

#[test]
fn a_relay_commits_nothing_that_the_target_refused() {
    let bed = Bed::mock();
    bed.create(SAN_FRANCISCO);
    bed.run("produce - --to OTHER").ok();
    bed.mock
        .as_ref()
        .unwrap()
        .request_errors(Produce, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    bed.run("produce TOPIC --to OTHER --group g --until-end").fails(1, "writing 0 records");
    bed.run("produce TOPIC --to OTHER --group g --until-end").fails(0, "Wrote 1 record");
}

#[test]
fn wrong_settings_and_addresses_are_named_without_their_secrets() {
    let bed = Bed::mock();
    bed.here.write("settings", "\u{feff}# ours\r\n\r\n linger.ms = 1\r\nsasl.password hunter2\r\n");
    for (arguments, message) in [
        ("TOPIC -F settings", "line 4 is not NAME=VALUE"),
        ("TOPIC -X sasl.pasword=hunter2", "sasl.pasword"),
        ("TOPIC -X enable.idempotence=false", "must stay true"),
        ("TOPIC -X transactional.id=a", "no Kafka transactions"),
        ("TOPIC redis://:hunter2@127.0.0.1:1/a", "unexpected argument"),
        ("kafka://me:hunter2@127.0.0.1:1/a", "-X or -F"),
        ("redis://:hunter2@127.0.0.1:1", "redis://[user:password@]host:port/name"),
        ("redis://:hun/ter2@127.0.0.1:1/a", "percent-encoded"),
        ("amqp://:hunter2@127.0.0.1:1/a", "not a kind of topic"),
    ] {
        assert!(
            !bed.run(&format!("produce towns --to {arguments}"))
                .fails(2, message)
                .err
                .contains("ter2")
        );
    }
    bed.run("produce towns --to TOPIC --partitions 12").fails(1, "Give --partitions 4");
}
