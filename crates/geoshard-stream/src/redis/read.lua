#!lua flags=no-writes
-- Reads about ARGV[2] bytes of entries from the id ARGV[1] on, with the stream's counts at that
-- same moment. Gives the entries ever added, those that are left, the first and last ids, and
-- each entry as its id and its fields.
if redis.call('EXISTS', KEYS[1]) == 0 then return {0, 0, '0-0', '0-0', {}} end
local from, room, entries, step = ARGV[1], tonumber(ARGV[2]), {}, 1
while room > 0 do
  local block, before = redis.call('XRANGE', KEYS[1], from, '+', 'COUNT', step), room
  for _, entry in ipairs(block) do
    entries[#entries + 1] = entry
    for _, text in ipairs(entry[2]) do room = room - #text - 16 end
  end
  if #block < step then break end
  from = '(' .. block[step][1]
  -- Large entries come few at a time, so that many streams in one round trip stay within bounds.
  step = math.max(1, math.min(16, math.floor(room * step / (before - room))))
end
local info, pairs = {}, redis.call('XINFO', 'STREAM', KEYS[1])
for at = 1, #pairs, 2 do info[pairs[at]] = pairs[at + 1] end
local first = info['first-entry'] and info['first-entry'][1] or '0-0'
return {info['entries-added'], info.length, first, info['last-generated-id'], entries}
