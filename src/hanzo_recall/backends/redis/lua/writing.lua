-- The operations that change a shard. A script runs alone, so each is atomic.

local RECEIPT = KEYS[FIXED + 1]
local RECEIPT_SECONDS = 600

-- A seq numbers a change. It follows the clock, so that a server restored from a snapshot does not reuse one.
local now = call('TIME')
local seq = math.max(now[1] * 1e6 + now[2], tonumber(call('HGET', META, 'seq') or 0))
local sets = vector_sets()

local function next_seq()
  seq = seq + 1
  return string.format('%d', seq)
end

local function parse(hit, details)
  hit, details = cjson.decode(hit), cjson.decode(details)
  local revision, key, slot, created, ends, labels, space, parts = unpack(details)
  return {
    id = hit[1], terms = hit[4], revision = revision, labels = labels, space = space, parts = parts,
    lookups = { 'key ' .. key, 'slot ' .. slot }, times = { created, ends or nil },
  }
end

local function stored(doc)
  return parse(call('HGET', HITS, doc), call('HGET', DETAILS, doc))
end

local function tokens_of(record)
  local tokens = { [EVERY] = true }
  for term in record.terms:gmatch('[^ ]+') do tokens[term] = true end
  for label in record.labels:gmatch('[^ ]+') do tokens[LABEL .. label] = true end
  for _, time in ipairs(record.times) do
    for _, length in ipairs(PERIODS) do tokens[period(time, length)] = true end
  end
  if record.space then tokens[VECTOR .. record.space] = true end
  return tokens
end

local function index(doc, record)
  flip(tonumber(doc), tokens_of(record))
  for _, time in ipairs(record.times) do call('ZADD', TIMES, '0', time_entry(time, record.id, doc)) end
  for _, field in ipairs(record.lookups) do
    if call('HSETNX', LOOKUP, field, doc) == 0 then
      call('HSET', LOOKUP, field, call('HGET', LOOKUP, field) .. ' ' .. doc)
    end
  end
end

local function unindex(doc, record)
  flip(tonumber(doc), tokens_of(record))
  for _, time in ipairs(record.times) do call('ZREM', TIMES, time_entry(time, record.id, doc)) end
  for _, field in ipairs(record.lookups) do
    local others = (' ' .. call('HGET', LOOKUP, field) .. ' '):gsub(' ' .. doc .. ' ', ' '):sub(2, -2)
    if others == '' then call('HDEL', LOOKUP, field) else call('HSET', LOOKUP, field, others) end
  end
end

local function add_vectors(doc, record, data, floats)
  call('HSET', VECTORS, doc, data)
  if floats == '' then return end
  local key, size = STEM .. 'vectors:' .. record.space, #floats / record.parts
  -- A set that is not listed is what a dropped shard left behind.
  if not sets[record.space] then call('UNLINK', key) end
  for part = 1, record.parts do
    call('VADD', key, 'FP32', floats:sub((part - 1) * size + 1, part * size), doc .. ' ' .. part, 'EF', 100)
  end
  sets[record.space] = true
end

local function remove_vectors(doc, record)
  if call('HDEL', VECTORS, doc) == 0 or not sets[record.space] then return end
  local key = STEM .. 'vectors:' .. record.space
  for part = 1, record.parts do call('VREM', key, doc .. ' ' .. part) end
  sets[record.space] = call('EXISTS', key) == 1 or nil
end

function operations.mark_primary()
  -- In two keys, so that the mark outlives the loss of one.
  if call('HSETNX', META, 'original', 1) == 1 then call('HSET', DETAILS, '', 'original') end
end

-- Wraps `change` in the fence check and the saving of the index. Its list of positions becomes the reply.
local function changing_records(change)
  return function()
    -- `copy` is false, true or a fencing token, and an absent fence is false.
    if request.copy ~= true and call('HGET', META, 'fenced' .. request.fence:sub(#'fence' + 1)) ~= request.copy then
      return redis.error_reply('FENCED off')
    end
    if not request.copy then operations.mark_primary() end
    local positions = change()
    save_flips()
    call('HSET', META, 'seq', next_seq(), 'vector_sets', cjson.encode(sets))
    return '[' .. table.concat(positions, ',') .. ']'
  end
end

-- Each record is four arguments. The reply lists those that were refused.
operations.write = changing_records(function()
  local refused, docs = {}, tonumber(call('HGET', META, 'docs'))
  for at = 0, (#ARGV - 4) / 4 - 1 do
    local hit, details, data, floats = unpack(ARGV, 4 * at + 5, 4 * at + 8)
    local record = parse(hit, details)
    local doc = call('HGET', LOOKUP, 'id ' .. record.id)
    local old = doc and stored(doc)
    if request.copy or record.revision == (old and old.revision or 0) + 1 then
      if old then
        unindex(doc, old)
      else
        doc, docs = string.format('%d', docs), docs + 1
        call('HSET', LOOKUP, 'id ' .. record.id, doc)
        if request.added then call('HSET', LOOKUP, 'added ' .. doc, request.added[at + 1]) end
      end
      if not (old and old.space == record.space and call('HGET', VECTORS, doc) == data) then
        if old and old.space then remove_vectors(doc, old) end
        if record.space then add_vectors(doc, record, data, floats) end
      end
      index(doc, record)
      call('HSET', HITS, doc, hit)
      call('HSET', DETAILS, doc, details)
      call('ZADD', FEED, next_seq(), record.id)
    else
      refused[#refused + 1] = at
    end
  end
  call('HSET', META, 'docs', docs)
  return refused
end)

-- The reply lists the ids that this shard ever held.
operations.erase = changing_records(function()
  local known = {}
  for at, id in ipairs(request.ids) do
    local doc = call('HGET', LOOKUP, 'id ' .. id)
    if doc then
      local old = stored(doc)
      unindex(doc, old)
      remove_vectors(doc, old)
      call('HDEL', HITS, doc)
      call('HDEL', DETAILS, doc)
      call('HDEL', LOOKUP, 'id ' .. id, 'added ' .. doc)
      call('ZADD', FEED, next_seq(), id)
    end
    if call('ZSCORE', FEED, id) then known[#known + 1] = at - 1 end
  end
  return known
end)

-- Servers of format 1 put no terms in TOKENS. This adds a page of them, and returns the cursor of the next.
function operations.list_terms()
  local cursor, fields = unpack(call('HSCAN', POSTINGS, request.cursor, 'COUNT', 5000))
  for at = 1, #fields, 2 do
    if fields[at]:find('^[^ ]') then call('ZADD', TOKENS, '0', fields[at]:match('[^ ]+')) end
  end
  if cursor == '0' then call('HSET', META, 'terms_listed', 1) end
  return cjson.encode(cursor)
end

-- Every shard keeps a copy of each fence in META: its text, and the seq at which the first shard set it.
local function set_fence(key, version, text)
  local suffix = key:sub(#'fence' + 1)
  if version <= tonumber(call('HGET', META, 'fence_version' .. suffix) or 0) then return end
  call('HSET', META, 'fence_version' .. suffix, version)
  if text then call('HSET', META, 'fenced' .. suffix, text) else call('HDEL', META, 'fenced' .. suffix) end
end

function operations.fence()
  set_fence(request.key, request.version, request.text)
end

function operations.swap()
  local field = '=' .. request.key
  if call('HGET', NOTES, field) ~= request.old then return 'false' end
  if request.new then call('HSET', NOTES, field, request.new) else call('HDEL', NOTES, field) end
  call('HSET', META, 'seq', next_seq())
  if request.fence then set_fence(request.key, seq, request.new) end
  -- An entry may hold a mirror's position, which is wrong if a shard later loses writes. So record each shard's seq as
  -- its 'floor': a shard that is found below its floor counts as damaged.
  for at, seen in ipairs(request.seen) do
    if seen > tonumber(call('HGET', META, 'floor ' .. at) or 0) then call('HSET', META, 'floor ' .. at, seen) end
  end
  return 'true'
end

-- RECEIPT is an idempotency key: a call that is sent again after a lost reply gets the first answer.
local function main()
  local receipt = call('GET', RECEIPT)
  if receipt then return { call('HGET', META, 'seq') or 0, receipt } end
  local reply = run()
  if not reply.err then call('SET', RECEIPT, reply[2], 'EX', RECEIPT_SECONDS) end
  return reply
end
