#!lua flags=no-writes
-- Goes back over at most ARGV[3] entries, from the id ARGV[1] down to the id ARGV[2]. Gives their
-- count, and the id of the first. It stops early after some megabytes, so as not to block the server.
local from, most, count, first, room = ARGV[1], tonumber(ARGV[3]), 0, '0-0', 8e6
while count < most and room > 0 do
  local block = redis.call('XREVRANGE', KEYS[1], from, ARGV[2], 'COUNT', math.min(most - count, 16))
  if #block == 0 then break end
  for _, entry in ipairs(block) do
    for _, text in ipairs(entry[2]) do room = room - #text end
  end
  count, first = count + #block, block[#block][1]
  from = '(' .. first
end
return {count, first}
