-- Vector search: by a vector set where that works well, or else by sending the vectors to the client.

local WIDEST = 3000 -- the most neighbours to ask a vector set for
local MOST_CHANGES = 5000

-- The search cannot apply our filter, so this asks for more neighbours until enough pass. If too many would be
-- needed it returns null, and the client searches.
function operations.nearest()
  local key, total = STEM .. 'vectors:' .. request.space, apply_filter()
  local wanted, size, passes = math.min(request.limit, total), call('VCARD', key), passing()
  if wanted == 0 then return hits({}) end
  local count = math.ceil(1.5 * wanted * size / total)
  while count <= WIDEST do
    local command = { 'VSIM', key, 'FP32', ARGV[5], 'COUNT', count, 'EF', math.max(count, 500) }
    if size <= request.exact then command[#command + 1] = 'TRUTH' end
    local docs, taken = {}, {}
    for _, element in ipairs(call(unpack(command))) do
      local doc = element:match('%d+')
      if not taken[doc] and passes(doc) then
        taken[doc], docs[#docs + 1] = true, doc
        if #docs == wanted then return hits(docs) end
      end
    end
    count = 3 * count
  end
end

-- The bitmap of the docs that pass, with the seq now and the docs that changed after an earlier one.
function operations.passing()
  apply_filter()
  local ids = request.after and call('ZRANGEBYSCORE', FEED, request.after, '+inf', 'LIMIT', 0, MOST_CHANGES) or {}
  local changed = #ids < MOST_CHANGES and list(look_up('id ', ids, {})) or 'null'
  return list({ call('HGET', META, 'seq'), changed }), call('GET', ALLOWED)
end

function operations.vectors()
  return vectors_of(request.docs, request.space .. ' ')
end

function operations.at_docs()
  return hits(filtered(request.docs))
end
