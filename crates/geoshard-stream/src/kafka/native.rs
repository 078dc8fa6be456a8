//! The librdkafka requests that the `rdkafka` crate lacks, or whose errors it drops.
//!
//! Its `describe_configs` gives an empty list for a request that was denied, and it has nothing for
//! topic ids, the caller's rights, or groups of the newer protocol.

#![allow(unsafe_code, reason = "calls into librdkafka, whose objects never leave this file")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::time::{Duration, SystemTime};

use rdkafka::ClientContext;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;

/// A topic's settings, by name.
pub(super) type Configs = BTreeMap<String, Config>;

pub(super) struct Config {
    pub(super) value: String,
    /// It was set on the topic, and is not the broker's default.
    pub(super) is_override: bool,
}

/// What a group's members are doing.
pub(super) enum Activity {
    /// The topics that they are assigned.
    Assigned(Vec<String>),
    /// The broker shows no assignment until the rebalance is over.
    Rebalancing,
    Denied,
}

/// An object of librdkafka's, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: nothing else owns the object.
            unsafe { self.1(self.0) }
        }
    }
}

/// `extensions` are `NAME=VALUE`, with commas between.
pub(super) fn set_token(
    client: &Client<impl ClientContext>,
    token: &str,
    expires_at: SystemTime,
    extensions: &str,
) -> Result<(), String> {
    let text =
        |text: &str| CString::new(text.trim()).or(Err("an OAuth token holds a NUL character"));
    let pairs = extensions.split(',').filter_map(|pair| pair.split_once('='));
    let texts = pairs.flat_map(<[&str; 2]>::from).map(text).collect::<Result<Vec<_>, _>>()?;
    let (mut pointers, token) =
        (Vec::from_iter(texts.iter().map(|own| own.as_ptr())), text(token)?);
    let expires_ms =
        expires_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
    let mut reason = [0; 256];
    // SAFETY: it copies its arguments, and ends the reason with a NUL.
    unsafe {
        check(rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            expires_ms as i64,
            c"geoshard".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr(),
            reason.len(),
        ))
        .map_err(|_| CStr::from_ptr(reason.as_ptr()).to_string_lossy().into_owned())
    }
}

/// Sends requests through a client, one at a time.
pub(super) struct Admin<'a, C: ClientContext> {
    pub(super) client: &'a Client<C>,
    pub(super) wait: Duration,
    /// The broker to ask, where any can answer.
    pub(super) broker: i32,
}

// SAFETY, for every method: librdkafka copies a request's arguments before the call returns. An answer's
// parts live as long as its event, and are copied before that is dropped.
impl<C: ClientContext> Admin<'_, C> {
    fn request(
        &self,
        broker: Option<i32>,
        send: impl FnOnce(*mut rd_kafka_t, *mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> KafkaResult<Owned<rd_kafka_event_t>> {
        let (client, wait_ms) = (self.client.native_ptr(), self.wait.as_millis() as i32);
        let any = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        let mut reason = [0; 256];
        let (reason, room) = (reason.as_mut_ptr(), reason.len());
        unsafe {
            let options =
                Owned(rd_kafka_AdminOptions_new(client, any), rd_kafka_AdminOptions_destroy);
            check(rd_kafka_AdminOptions_set_request_timeout(options.0, wait_ms, reason, room))?;
            if let Some(broker) = broker {
                check(rd_kafka_AdminOptions_set_broker(options.0, broker, reason, room))?;
            }
            let queue = Owned(rd_kafka_queue_new(client), rd_kafka_queue_destroy);
            send(client, options.0, queue.0);
            let event = Owned(rd_kafka_queue_poll(queue.0, wait_ms + 1000), rd_kafka_event_destroy);
            if event.0.is_null() {
                return Err(KafkaError::AdminOp(RDKafkaErrorCode::OperationTimedOut));
            }
            check(rd_kafka_event_error(event.0)).map(|()| event)
        }
    }

    pub(super) fn configs(&self, topic: &str) -> KafkaResult<Configs> {
        let mut resource = topic_resource(topic)?;
        unsafe {
            let event = self.request(Some(self.broker), |client, options, queue| {
                rd_kafka_DescribeConfigs(client, &raw mut resource.0, 1, options, queue);
            })?;
            let mut configs = Configs::new();
            for found in list(|n| rd_kafka_DescribeConfigs_result_resources(event.0, n)) {
                check(rd_kafka_ConfigResource_error(found))?;
                for entry in list(|n| rd_kafka_ConfigResource_configs(found, n)) {
                    let is_override = rd_kafka_ConfigEntry_source(entry)
                        == rd_kafka_ConfigSource_t::RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG;
                    let value = text(rd_kafka_ConfigEntry_value(entry));
                    let config = value.map(|value| Config { value, is_override });
                    configs.extend(text(rd_kafka_ConfigEntry_name(entry)).zip(config));
                }
            }
            Ok(configs)
        }
    }

    /// Leaves the topic's other settings as they are.
    pub(super) fn set_configs(&self, topic: &str, configs: &[(&str, &str)]) -> KafkaResult<()> {
        let mut resource = topic_resource(topic)?;
        let set = rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
        unsafe {
            for (name, value) in configs {
                let (name, value) = (CString::new(*name)?, CString::new(*value)?);
                let (name, value) = (name.as_ptr(), value.as_ptr());
                let error =
                    rd_kafka_ConfigResource_add_incremental_config(resource.0, name, set, value);
                check_object(Owned(error, rd_kafka_error_destroy).0)?;
            }
            let event = self.request(Some(self.broker), |client, options, queue| {
                rd_kafka_IncrementalAlterConfigs(client, &raw mut resource.0, 1, options, queue);
            })?;
            list(|n| rd_kafka_IncrementalAlterConfigs_result_resources(event.0, n))
                .into_iter()
                .try_for_each(|found| check(rd_kafka_ConfigResource_error(found)))
        }
    }

    /// The id that the topic was given when it was created. Brokers before 2.8 have none.
    pub(super) fn topic_id(&self, topic: &str) -> KafkaResult<Option<String>> {
        let name = CString::new(topic)?;
        unsafe {
            let topics = rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            let topics = Owned(topics, rd_kafka_TopicCollection_destroy);
            let event = self.request(Some(self.broker), |client, options, queue| {
                rd_kafka_DescribeTopics(client, topics.0, options, queue);
            })?;
            let found = list(|n| rd_kafka_DescribeTopics_result_topics(event.0, n)).pop();
            let Some(found) = found else { return Ok(None) };
            check_object(rd_kafka_TopicDescription_error(found))?;
            let id = rd_kafka_TopicDescription_topic_id(found);
            let halves =
                [rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id)];
            Ok((halves != [0, 0]).then(|| format!("{:016x}{:016x}", halves[0], halves[1])))
        }
    }

    /// With this right, the list of groups leaves none out.
    pub(super) fn may_describe_cluster(&self) -> KafkaResult<bool> {
        unsafe {
            let event = self.request(Some(self.broker), |client, options, queue| {
                let error = rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
                drop(Owned(error, rd_kafka_error_destroy));
                rd_kafka_DescribeCluster(client, options, queue);
            })?;
            let rights = list(|n| {
                rd_kafka_DescribeCluster_result_authorized_operations(event.0, n).cast_mut()
            });
            Ok(rights.contains(&rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_DESCRIBE))
        }
    }

    /// It fails unless every broker has answered.
    pub(super) fn groups(&self) -> KafkaResult<Vec<String>> {
        unsafe {
            let event = self.request(None, |client, options, queue| {
                rd_kafka_ListConsumerGroups(client, options, queue);
            })?;
            for error in list(|n| rd_kafka_ListConsumerGroups_result_errors(event.0, n)) {
                check_object(error)?;
            }
            let groups = list(|n| rd_kafka_ListConsumerGroups_result_valid(event.0, n));
            let name = |group| text(rd_kafka_ConsumerGroupListing_group_id(group));
            Ok(groups.into_iter().filter_map(name).collect())
        }
    }

    pub(super) fn activities(&self, groups: &[String]) -> KafkaResult<Vec<(String, Activity)>> {
        let names =
            groups.iter().map(|name| CString::new(&**name)).collect::<Result<Vec<_>, _>>()?;
        let mut names = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
        unsafe {
            let event = self.request(None, |client, options, queue| {
                let (count, names) = (names.len(), names.as_mut_ptr());
                rd_kafka_DescribeConsumerGroups(client, names, count, options, queue);
            })?;
            let described = |group| {
                let name = text(rd_kafka_ConsumerGroupDescription_group_id(group));
                Ok((name.unwrap_or_default(), activity(group)?))
            };
            let groups = list(|n| rd_kafka_DescribeConsumerGroups_result_groups(event.0, n));
            groups.into_iter().map(described).collect()
        }
    }
}

/// The partition's first offset, as the latest fetch told it. It asks no broker.
pub(super) fn fetched_first_offset<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    partition: u32,
) -> Option<u64> {
    let (topic, mut first, mut end) = (CString::new(topic).ok()?, -1, -1);
    let (client, partition) = (client.native_ptr(), partition as i32);
    // SAFETY: it only writes the two numbers.
    unsafe {
        rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition, &mut first, &mut end)
    };
    first.try_into().ok()
}

/// -1 if the broker gave none.
#[inline]
pub(super) fn leader_epoch(message: &BorrowedMessage<'_>) -> i32 {
    // SAFETY: it only reads the message, which is alive.
    unsafe { rd_kafka_message_leader_epoch(message.ptr()) }
}

unsafe fn activity(group: *const rd_kafka_ConsumerGroupDescription_t) -> KafkaResult<Activity> {
    use rd_kafka_consumer_group_state_t::*;
    // SAFETY: the caller keeps the event that `group` is a part of.
    unsafe {
        match check_object(rd_kafka_ConsumerGroupDescription_error(group)) {
            Err(KafkaError::AdminOp(RDKafkaErrorCode::GroupAuthorizationFailed)) => {
                return Ok(Activity::Denied);
            }
            Err(KafkaError::AdminOp(RDKafkaErrorCode::GroupIdNotFound)) => {
                return Ok(Activity::Assigned(Vec::new()));
            }
            other => other?,
        }
        let members = rd_kafka_ConsumerGroupDescription_member_count(group);
        let is_settled = matches!(
            rd_kafka_ConsumerGroupDescription_state(group),
            RD_KAFKA_CONSUMER_GROUP_STATE_STABLE | RD_KAFKA_CONSUMER_GROUP_STATE_EMPTY
        );
        if members > 0 && !is_settled {
            return Ok(Activity::Rebalancing);
        }
        let mut topics = Vec::new();
        for index in 0..members {
            let member = rd_kafka_ConsumerGroupDescription_member(group, index);
            let assignment = rd_kafka_MemberDescription_assignment(member);
            if let Some(partitions) = rd_kafka_MemberAssignment_partitions(assignment).as_ref() {
                let topic = |at| text((*partitions.elems.add(at)).topic);
                topics.extend((0..partitions.cnt as usize).filter_map(topic));
            }
        }
        Ok(Activity::Assigned(topics))
    }
}

fn topic_resource(topic: &str) -> KafkaResult<Owned<rd_kafka_ConfigResource_t>> {
    let (name, kind) = (CString::new(topic)?, rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC);
    // SAFETY: the name is copied. Only an empty one, which no topic has, gives null.
    let resource = unsafe { rd_kafka_ConfigResource_new(kind, name.as_ptr()) };
    match resource.is_null() {
        true => Err(KafkaError::AdminOp(RDKafkaErrorCode::InvalidTopic)),
        false => Ok(Owned(resource, rd_kafka_ConfigResource_destroy)),
    }
}

fn check(code: rd_kafka_resp_err_t) -> KafkaResult<()> {
    match code.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(KafkaError::AdminOp(code)),
    }
}

unsafe fn check_object(error: *const rd_kafka_error_t) -> KafkaResult<()> {
    // SAFETY: it is null for no error, and otherwise alive.
    if error.is_null() { Ok(()) } else { check(unsafe { rd_kafka_error_code(error) }) }
}

/// Copies the array that `get` gives, whose length it writes.
unsafe fn list<T: Copy>(get: impl FnOnce(*mut usize) -> *mut T) -> Vec<T> {
    let mut length = 0;
    match get(&raw mut length) {
        first if first.is_null() => Vec::new(),
        // SAFETY: librdkafka has just said how long it is.
        first => unsafe { std::slice::from_raw_parts(first, length) }.to_vec(),
    }
}

unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: librdkafka's strings end in a NUL.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}
