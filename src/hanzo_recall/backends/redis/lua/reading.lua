-- The operations that change nothing. Each reply is one JSON text, which the client parses in one call.

local function list(texts)
  return '[' .. table.concat(texts, ',') .. ']'
end

-- The sizes of the docs' vectors, and their bytes end to end. Only spaces that begin with `start` count.
local function vectors_of(docs, start)
  local sizes, parts = {}, {}
  for at, data in ipairs(call_many('HMGET', VECTORS, docs)) do
    parts[at] = data and data:sub(1, #start) == start and data:sub(data:find(' ', 1, true) + 1) or ''
    sizes[at] = string.format('%d', #parts[at])
  end
  return list(sizes), table.concat(parts)
end

local function hits(docs, extra)
  local sizes, data = '[]', ''
  if request.model then sizes, data = vectors_of(docs, request.model) end
  return list({ list(call_many('HMGET', HITS, docs)), sizes, extra }), data
end

local function records(docs, extra)
  local sizes, data = vectors_of(docs, '')
  return list({ list(call_many('HMGET', HITS, docs)), sizes, list(call_many('HMGET', DETAILS, docs)), extra }), data
end

function operations.read()
  return records(look_up('key ', request.keys, look_up('id ', request.ids, {})))
end

function operations.at_slots()
  return hits(filtered(look_up('slot ', request.slots, {})))
end

-- With a limit of 0 it only counts. A cluster does that first, and then sends the weights of all its shards.
function operations.match()
  local total, counts = apply_filter(), {}
  for at, term in ipairs(request.terms) do
    counts[at] = 0
    if total > 0 and load_token(LOADED, term) then
      call('BITOP', 'AND', HOLDERS, LOADED, ALLOWED)
      counts[at] = call('BITCOUNT', HOLDERS)
    end
    if counts[at] > 0 and request.limit > 0 then
      local idf = math.log(1 + (total - counts[at] + 0.5) / (counts[at] + 0.5))
      add_weight(request.weights and request.weights[at] or math.ceil(idf * request.scale))
    end
  end
  local docs = top_k(request.limit)
  local added = request.weights and call_many('HMGET', LOOKUP, prefixed('added ', docs)) or {}
  return hits(docs, list({ total, list(counts), list(added) }))
end

function operations.scan()
  local total, docs = apply_filter(), {}
  local passes, wanted = passing(), math.min(request.limit, total)
  -- Walk back in time while that is cheaper than sorting all that pass.
  local from, steps, size = '(' .. request.before, 8 * total, 2 * wanted
  while #docs < wanted and steps > 0 do
    local entries = call('ZREVRANGEBYLEX', TIMES, from, '(c', 'LIMIT', 0, size)
    for _, entry in ipairs(entries) do
      if #docs < wanted and passes(doc_of(entry)) then docs[#docs + 1] = doc_of(entry) end
    end
    if #entries < size then return records(docs) end
    from, steps, size = '(' .. entries[size], steps - size, math.min(2 * size, 4096)
  end
  if #docs < wanted then
    -- In a sorted set, since Lua compares text by the server's locale.
    local sorted = scratch('sorted')
    for _, doc in ipairs(take(ALLOWED, total, {})) do
      local id, created = cjson.decode(call('HGET', HITS, doc))[1], cjson.decode(call('HGET', DETAILS, doc))[4]
      call('ZADD', sorted, '0', time_entry(created, id, doc))
    end
    for _, entry in ipairs(call('ZREVRANGEBYLEX', sorted, from, '-', 'LIMIT', 0, wanted - #docs)) do
      docs[#docs + 1] = doc_of(entry)
    end
  end
  return records(docs)
end

-- The pieces of one label are counted in one go: end to end, against the same spans of ALLOWED.
function operations.tally()
  local counts, allowed = {}, nil
  for _, prefix in ipairs(prefixed(LABEL, request.prefixes)) do
    local fields = call('ZRANGEBYLEX', TOKENS, '[' .. prefix, '(' .. prefix .. '\255')
    local held, passed, size = {}, {}, 0
    for at, piece in ipairs(call_many('HMGET', POSTINGS, fields)) do
      allowed = allowed or apply_filter() and call('GET', ALLOWED)
      local field = fields[at]
      local blank = field:find(' ', 2, true)
      local start = field:sub(blank + 1) * BLOCK_BYTES + piece:byte()
      size = size + 1
      held[size], passed[size] = piece:sub(2), allowed:sub(start + 1, start + #piece - 1)
      if (fields[at + 1] or ''):sub(1, blank) ~= field:sub(1, blank) then
        call('MSET', LOADED, table.concat(held, '', 1, size), SPARE, table.concat(passed, '', 1, size))
        call('BITOP', 'AND', SPARE, SPARE, LOADED)
        local count = call('BITCOUNT', SPARE)
        counts[field:sub(#LABEL + 1, blank - 1)], size = count > 0 and count or nil, 0
      end
    end
  end
  return cjson.encode(counts)
end

-- Null until `list_terms` has run, in a store of format 1.
function operations.vocabulary()
  if call('HEXISTS', META, 'terms_listed') == 0 then return end
  local found = {}
  for at, prefix in ipairs(request.prefixes) do
    found[at] = table.concat(call('ZRANGEBYLEX', TOKENS, '[' .. prefix, '(' .. prefix .. '\255'), ' ')
  end
  return cjson.encode(table.concat(found, ' '))
end

function operations.changes()
  local page = call('ZRANGEBYSCORE', FEED, '(' .. request.after, '+inf', 'WITHSCORES', 'LIMIT', 0, request.limit)
  local docs, erased = {}, {}
  for at = 1, #page, 2 do
    local doc = call('HGET', LOOKUP, 'id ' .. page[at])
    if doc then docs[#docs + 1] = doc else erased[#erased + 1] = cjson.encode(page[at]) end
  end
  return records(docs, list({ list(erased), string.format('%d', page[#page] or request.after) }))
end

function operations.notes()
  local notes, meta, start = {}, {}, '=' .. request.prefix
  local fields = call('HGETALL', NOTES)
  for at = 1, #fields, 2 do
    if fields[at]:sub(1, #start) == start then notes[fields[at]:sub(2)] = fields[at + 1] end
  end
  fields = call('HGETALL', META)
  for at = 1, #fields, 2 do meta[fields[at]] = fields[at + 1] end
  return cjson.encode({ notes, meta })
end
