#!lua flags=allow-oom
-- Notes that a member is alive, or with a lease of 0 that it has left. Gives the living, in order.
local member, lease = ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if lease > 0 then
  redis.call('ZADD', KEYS[1], now + lease, member)
  redis.call('PEXPIRE', KEYS[1], lease)
else
  redis.call('ZREM', KEYS[1], member)
end
local living = redis.call('ZRANGE', KEYS[1], 0, -1)
table.sort(living)
return living
