-- Creating a shard, finding out what state it is in, and dropping one that is damaged.

local function original()
  return call('HEXISTS', META, 'original') == 1 or call('HGET', DETAILS, '') == 'original'
end

function operations.open()
  if request.create and call('EXISTS', unpack(KEYS, 1, FIXED)) == 0 then
    for at = 1, FIXED do
      if at <= HASHES then call('HSET', KEYS[at], '', '') else call('ZADD', KEYS[at], 0, '') end
    end
    call('HSET', META, 'layout', request.layout, 'generation', ARGV[1], 'seq', 0, 'docs', 0)
  end
  local meta = call('HMGET', META, 'layout', 'generation', 'ready')
  return cjson.encode({ layout = meta[1], generation = meta[2], ready = meta[3], original = original() })
end

function operations.whole()
  return tostring(whole(ARGV[1], ARGV[2]))
end

function operations.ready()
  if whole(ARGV[1], 0) then call('HSETNX', META, 'ready', 1) end
end

function operations.forget_floors()
  for _, field in ipairs(call('HKEYS', META)) do
    if field:find('^floor ') then call('HDEL', META, field) end
  end
end

function operations.drop()
  -- Another process may have dropped it and begun again.
  if call('HGET', META, 'generation') ~= request.generation or original() then return end
  for name in pairs(vector_sets()) do call('UNLINK', STEM .. 'vectors:' .. name) end
  call('UNLINK', unpack(KEYS, 1, FIXED))
end

local function main()
  return { 0, operations[ARGV[3]]() or 'null' }
end
