-- Turning a filter into a bitmap of the docs that pass.
--
-- The server combines bitmaps only in keys. These scratch keys last for one script, and reach neither
-- the append-only file nor a replica.

redis.set_repl(redis.REPL_NONE)

local scratches = {}

local function scratch(name)
  scratches[#scratches + 1] = STEM .. 'scratch:' .. name
  return scratches[#scratches]
end

local function main()
  local finished, reply = pcall(run)
  call('DEL', unpack(scratches))
  if not finished then error(reply) end
  return reply
end

local ALLOWED, LOADED, UNION, SPARE = scratch('allowed'), scratch('loaded'), scratch('union'), scratch('spare')

-- All bitmaps have one length, which lets the server combine them a word at a time.
local function clear(key)
  call('DEL', key)
  call('SETBIT', key, string.format('%d', #blocks() * BLOCK - 1), '0')
end

-- Puts a token's bitmap in a key. False if no doc holds it.
local function load_token(key, token)
  local listed = token:byte() == 32 and call('ZRANGEBYLEX', TOKENS, '[' .. token .. ' ', '(' .. token .. '!')
  local fields, held = listed or prefixed(token, blocks()), false
  for at, piece in ipairs(call_many('HMGET', POSTINGS, fields)) do
    if piece then
      if not held then clear(key) end
      local block = listed and fields[at]:sub(#token + 2) or at - 1
      held = call('SETRANGE', key, string.format('%d', block * BLOCK_BYTES + piece:byte()), piece:sub(2))
    end
  end
  return held
end

-- Puts in UNION the docs that hold any of these tokens.
local function load_union(tokens)
  clear(UNION)
  for _, token in ipairs(tokens) do
    if load_token(LOADED, token) then call('BITOP', 'OR', UNION, UNION, LOADED) end
  end
end

-- Puts in UNION the docs with a time below this one: whole periods, then single docs of the last period.
local function load_earlier(time)
  local tokens, known, parent = {}, {}, 1
  for _, length in ipairs(PERIODS) do
    local low = ' ' .. length .. time:sub(1, parent)
    for _, field in ipairs(call('ZRANGEBYLEX', TOKENS, '[' .. low, '(' .. period(time, length))) do
      local token = field:sub(1, length + 2)
      if not known[token] then known[token], tokens[#tokens + 1] = true, token end
    end
    parent = length
  end
  local low, high = '[' .. time:sub(1, parent), '(' .. time
  local after = '(' .. time:sub(1, parent) .. '\255'
  -- In the last period, either add the docs below the time, or add all and remove the rest: whichever are fewer.
  local mostly_below = call('ZLEXCOUNT', TIMES, low, high) > call('ZLEXCOUNT', TIMES, '[' .. time, after)
  if mostly_below then tokens[#tokens + 1], low, high = period(time, parent), '[' .. time, after end
  load_union(tokens)
  for _, entry in ipairs(call('ZRANGEBYLEX', TIMES, low, high)) do
    call('SETBIT', UNION, string.format('%d', doc_of(entry)), mostly_below and '0' or '1')
  end
end

local function keep_union()
  call('BITOP', 'AND', ALLOWED, ALLOWED, UNION)
end

local function drop_union()
  call('BITOP', 'AND', UNION, UNION, ALLOWED)
  call('BITOP', 'XOR', ALLOWED, ALLOWED, UNION)
end

-- Fills ALLOWED from the request's filter, and returns how many docs pass.
local function apply_filter()
  local where = request.where
  local first = request.space and VECTOR .. request.space or #where.labels == 0 and EVERY
  load_union(first and { first } or prefixed(LABEL, table.remove(where.labels)))
  call('RENAME', UNION, ALLOWED)
  for _, group in ipairs(where.labels) do
    load_union(prefixed(LABEL, group))
    keep_union()
  end
  if #where.without > 0 then
    load_union(prefixed(LABEL, where.without))
    drop_union()
  end
  for _, time in ipairs(where.not_below) do
    load_earlier(time)
    drop_union()
  end
  for _, time in ipairs(where.below) do
    load_earlier(time)
    keep_union()
  end
  return call('BITCOUNT', ALLOWED)
end

-- A function that says whether a doc passed the filter.
local function passing()
  local bits = call('GET', ALLOWED)
  return function(doc)
    local at, mask = place(doc)
    return band(bits:byte(at), mask) ~= 0
  end
end

-- Those of the docs that pass the request's filter.
local function filtered(docs)
  local kept = {}
  if #docs > 0 and apply_filter() > 0 then
    local passes = passing()
    for _, doc in ipairs(docs) do
      if passes(doc) then kept[#kept + 1] = doc end
    end
  end
  return kept
end

-- Adds the highest `count` docs of a bitmap to a list.
local function take(key, count, docs)
  local bits, at, wanted = call('GET', key):reverse(), 0, #docs + count
  while #docs < wanted do
    at = bits:match('^%z*()', at + 1)
    local byte, doc = bits:byte(at), (#bits - at) * 8 + 7
    while byte > 0 and #docs < wanted do
      if byte % 2 == 1 then docs[#docs + 1] = string.format('%d', doc) end
      byte, doc = rshift(byte, 1), doc - 1
    end
  end
  return docs
end
