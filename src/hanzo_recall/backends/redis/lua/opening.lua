-- Creating a shard, finding out what state it is in, and dropping one that is damaged.

-- Whether the shard was ever written as a primary. If not, it is only a mirror, and may be dropped and copied again.
local function was_primary()
  return call('HEXISTS', META, 'original') == 1 or call('HGET', DETAILS, '') == 'original'
end

function operations.open()
  if request.create and call('EXISTS', unpack(KEYS, 1, FIXED)) == 0 then
    for at = 1, FIXED do
      if at <= HASHES then call('HSET', KEYS[at], '', '') else call('ZADD', KEYS[at], 0, '') end
    end
    call('HSET', META, 'layout', request.layout, 'generation', ARGV[1], 'seq', 0, 'docs', 0, 'terms_listed', 1)
  end
  local meta = call('HMGET', META, 'layout', 'generation', 'ready')
  return cjson.encode({ layout = meta[1], generation = meta[2], ready = meta[3], was_primary = was_primary() })
end

function operations.intact()
  return tostring(intact(ARGV[1], ARGV[2]))
end

function operations.ready()
  if intact(ARGV[1], 0) then call('HSETNX', META, 'ready', 1) end
end

function operations.forget_floors()
  for _, field in ipairs(call('HKEYS', META)) do
    if field:find('^floor ') then call('HDEL', META, field) end
  end
end

function operations.drop()
  -- Another process may have dropped it and created it again.
  if call('HGET', META, 'generation') ~= request.generation or was_primary() then return end
  for name in pairs(vector_sets()) do call('UNLINK', STEM .. 'vectors:' .. name) end
  call('UNLINK', unpack(KEYS, 1, FIXED))
end

local function main()
  return { 0, operations[ARGV[3]]() or 'null' }
end
