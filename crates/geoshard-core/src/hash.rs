use sha2::block_api::compress256;
use sha2::{Digest, Sha256};

use crate::names::named_choices;

/// The initial hash value of FIPS 180-4.
const SHA256_START: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];

/// How a key becomes a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum KeyHash {
    /// The first 8 bytes of the key's SHA-256 digest, big-endian.
    #[default]
    Sha256,
    /// As in the Java client, kafka-python and KafkaJS.
    Murmur2,
    /// As in librdkafka by default.
    Crc32,
    /// As in sarama, and librdkafka's `fnv1a`.
    Fnv1a,
}

named_choices!(KeyHash { Sha256 => "sha256", Murmur2 => "murmur2", Crc32 => "crc32", Fnv1a => "fnv1a" });

impl KeyHash {
    /// The partition of `key`, from 0 to `partitions - 1`.
    pub fn partition(self, key: &[u8], partitions: std::num::NonZeroU32) -> u32 {
        match self {
            Self::Sha256 => (sha256_prefix(key) % u64::from(partitions.get())) as u32,
            Self::Murmur2 => (murmur2(key) & 0x7fff_ffff) % partitions,
            Self::Crc32 => crc32fast::hash(key) % partitions,
            Self::Fnv1a => fnv1a(key).cast_signed().unsigned_abs() % partitions,
        }
    }
}

/// A key nearly always fits one block with its padding, which spares the hasher's buffering.
#[inline]
pub(crate) fn sha256_prefix(bytes: &[u8]) -> u64 {
    if bytes.len() > 55 {
        return (sha256_half(bytes) >> 64) as u64;
    }
    let mut block = [[0; 64]];
    block[0][..bytes.len()].copy_from_slice(bytes);
    block[0][bytes.len()] = 0x80;
    block[0][56..].copy_from_slice(&(8 * bytes.len() as u64).to_be_bytes());
    let mut state = SHA256_START;
    compress256(&mut state, &block);
    u64::from(state[0]) << 32 | u64::from(state[1])
}

/// The first 16 bytes of the digest, big-endian.
pub(crate) fn sha256_half(bytes: &[u8]) -> u128 {
    let digest = Sha256::digest(bytes);
    u128::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// 32-bit MurmurHash2 with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (word ^ word >> 24).wrapping_mul(FACTOR)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    hash ^ hash >> 15
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// SplitMix64's output for a counter. Kept here so that a seed means the same in every release.
pub(crate) fn scramble(seed: u64, counter: u64) -> u64 {
    let mut bits = seed.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_block_hashes_as_the_whole_digest_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (0..130).cycle().take(2000) {
            let key = Vec::from_iter((0..length).map(|_| rng.u8(..)));
            assert_eq!(super::sha256_prefix(&key), (super::sha256_half(&key) >> 64) as u64);
        }
    }
}
