#!lua flags=allow-oom
-- One group's ownership of one stream, and its committed offset there. KEYS are the stream and the group's hash.
-- A token names one taking of the lease, and only the latest can renew or commit: that is the fence.
-- It runs on a full server too, since reading on is what lets its owner trim.
local action, group, token, lease = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local owner, expires, commit = unpack(redis.call('HMGET', KEYS[2], 'owner', 'expires', 'place'))

local function find_group()
  if redis.call('EXISTS', KEYS[1]) == 0 then return nil end
  for _, pairs in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
    local found = {}
    for at = 1, #pairs, 2 do found[pairs[at]] = pairs[at + 1] end
    if found.name == group then return found end
  end
end

-- Gives the last id that is settled, the count of entries up to it or -1, and our own record.
-- The group goes with its stream, and then only our record is left.
-- Entries that another client read in this group and never acknowledged come first.
local function stored_commit()
  local found = find_group()
  if not found then return {commit or ''} end
  local pending = found.pending > 0 and redis.call('XPENDING', KEYS[1], group)[2]
  return {found['last-delivered-id'], tostring(found['entries-read'] or -1), commit or '', pending or ''}
end

if action == 'look' then return stored_commit() end
if action == 'take' then
  if owner and owner ~= token and tonumber(expires) > now then return false end
  redis.call('HSET', KEYS[2], 'owner', token, 'expires', now + lease)
  return stored_commit()
end
if owner ~= token then return false end
if action == 'release' then
  redis.call('HDEL', KEYS[2], 'owner', 'expires')
  return {}
end
redis.call('HSET', KEYS[2], 'expires', now + lease)
if action == 'commit' then
  local id, count, found = ARGV[5], ARGV[6], find_group()
  if not found then redis.call('XGROUP', 'CREATE', KEYS[1], group, '0', 'MKSTREAM') end
  redis.call('XGROUP', 'SETID', KEYS[1], group, id, 'ENTRIESREAD', count)
  redis.call('HSET', KEYS[2], 'place', ARGV[7])
  while found and found.pending > 0 do
    local settled = redis.call('XPENDING', KEYS[1], group, '-', id, 500)
    if #settled == 0 then break end
    for _, entry in ipairs(settled) do redis.call('XACK', KEYS[1], group, entry[1]) end
  end
end
return {}
