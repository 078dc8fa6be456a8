#!lua
-- Appends entries all at once. ARGV holds, for each, the count of its fields and values, then those.
-- The first line makes a full server refuse the whole script, so no entry overtakes another.
local at = 1
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  redis.call('XADD', KEYS[1], '*', unpack(ARGV, at + 1, last))
  at = last + 1
end

-- While an fsync runs, Redis answers before it writes its log, and a kill would lose the entries.
-- Gives the server's run, whether the log is written by the time that this answer is sent, and the
-- count of replicas that are in step.
local info = redis.pcall('INFO', 'server', 'persistence', 'replication')
if type(info) ~= 'string' then return {'', 1, 0} end
local is_behind = info:find('aof_enabled:1', 1, true) and info:find('aof_pending_bio_fsync:[1-9]')
  and (#ARGV > 0 or info:find('aof_buffer_length:[1-9]'))
local _, replicas = info:gsub('state=online', '')
return {info:match('run_id:(%x+)') or '', is_behind and 0 or 1, replicas}
