#!lua
-- Applies events to one shard and moves its positions, or does nothing at all.
--
-- A *target* is an item's ratings, or one action on an item.
-- KEYS: the seven of `counts.lua`; the six named below; the twelve slots of the trend; a ledger for each of U
--       users; their U frequency hashes; the frequency hash of each of T targets; if anything is taken back,
--       the other frequency hash of each target's item; and with a catalogue, its four hashes.
-- ARGV[1]: the meta that the caller believes in.
-- ARGV[2]: a MessagePack array of the fields named below. See `store.writing.calls`.
-- ARGV[3]: the packed entries, in the order of `entry_targets`.
-- ARGV[4]: the catalogue's packed entries, in the order of `catalogue`.
-- Returns {how many events a later event had already overruled, how many users and items were new}; or,
-- having written nothing, -1 if the meta differs and -2 if a position does.

--include counts

-- The caller sums what the events would add if all were new. This adds the corrections for those that were
-- outdated and those that they replace, which are by key, and leaves out the sums that come to 0.
local function corrected(keys, sums, corrections)
  if not corrections or not next(corrections) then return keys, sums end
  for i = 1, #keys do corrections[keys[i]] = (corrections[keys[i]] or 0) + sums[i] end
  keys, sums = {}, {}
  for key, sum in pairs(corrections) do
    if sum ~= 0 then keys[#keys + 1], sums[#sums + 1] = key, sum end
  end
  return keys, sums
end

--include trend
--include catalogue

local positions, rebuild, retractors, forgotten, weights, epochs = unpack(KEYS, 8, 13)
local FIXED_KEYS = 25

local token,       -- random, for the feed
  labels,          -- each rating value and action as text, by code
  levels,          -- how many values the scale has
  ledger_id_start, -- the byte at which the id begins in a ledger's key
  large_ledger,    -- the size from which a ledger is indexed in `recency`
  moves,           -- {partition, expected position, new position, new offset} each
  events,          -- how many events these moves pass
  rejected,        -- how many of them were bad
  markers,         -- {user, time of the forget in milliseconds, its partition} each
  cutoff,          -- the time of the latest `prune`, or 0
  sizes,           -- for each user, the number of entries
  entry_targets,   -- for each entry, its target's index; negated if its event has no time of its own
  item_ids,        -- for each target
  action_codes,    -- the index and the code of each target that is an action, in pairs
  cells,           -- the counts that the entries add to: index among the frequency hashes * 128 + code
  differences,     -- for each cell, what they add if all are new
  trend_batches,   -- the same for the trend; see `trend.lua`
  latest,          -- the latest time among the entries
  catalogue        -- see `catalogue.lua`
  = unpack(cmsgpack.unpack(ARGV[2]))
local entries, user_count = ARGV[3], #sizes

local upgrading, pruned = unpack(call('HMGET', totals, 'upgrading', 'pruned'))
if upgrading or call('GET', meta) ~= ARGV[1] then return -1 end
for _, move in ipairs(moves) do
  if (call('HGET', positions, move[1]) or '0:0') ~= move[2] then return -2 end
end

pruned = tonumber(pruned) or 0
if cutoff > pruned then
  pruned = cutoff
  call('HSET', totals, 'pruned', as_text[cutoff])
end

local function read_marker(marker)
  local time, partition = string.match(marker or '-1', '(%S+) ?(%d*)')
  return tonumber(time), tonumber(partition) or -1
end

for _, marker in ipairs(markers) do
  local time, partition = read_marker(call('HGET', forgotten, marker[1]))
  if marker[2] > time or (marker[2] == time and marker[3] > partition) then
    call('HSET', forgotten, marker[1], as_text[marker[2]] .. ' ' .. marker[3])
  end
  if marker[2] > time then call('HDEL', weights, marker[1]) end
end

local function user_id(u) return sub(KEYS[FIXED_KEYS + u], ledger_id_start) end

local user_markers, is_large = {}, {}
if user_count > 0 and call('EXISTS', forgotten, large) > 0 then
  local ids = {}
  for u = 1, user_count do ids[u] = user_id(u) end
  user_markers, is_large = call('HMGET', forgotten, unpack(ids)), call('SMISMEMBER', large, unpack(ids))
end

local target_fields, is_action = item_ids, {}
if #action_codes > 0 then
  target_fields = {unpack(item_ids)}
  for i = 1, #action_codes, 2 do
    local target = action_codes[i]
    is_action[target] = true
    target_fields[target] = string.char(FIRST_ACTION_BYTE + action_codes[i + 1] - FIRST_ACTION_CODE) .. item_ids[target]
  end
end

local correct_trend, write_trend
if user_count > 0 then
  correct_trend, write_trend = open_trend(epochs, {unpack(KEYS, 14, FIXED_KEYS)}, trend_batches, latest)
end

local function adds_to_trend(code) return code > floor(levels / 2) and code < DISMISS_CODE end

local corrections = {}
local function subtract(u, target, entry, code)
  local user_cell, item_cell = u * 128 + code, (user_count + target) * 128 + code
  corrections[item_cell] = (corrections[item_cell] or 0) - 1
  if code < FIRST_ACTION_CODE then corrections[user_cell] = (corrections[user_cell] or 0) - 1 end
  if adds_to_trend(code) then correct_trend(target, time_of(entry), -1) end
end

local function index_member(user, field, entry)
  return index_start(user, byte(field) >= FIRST_ACTION_BYTE) .. string.format('%011x', time_of(entry)) .. field
end

local function index_if_large(u)
  local ledger = KEYS[FIXED_KEYS + u]
  if call('HLEN', ledger) < large_ledger then return end
  local user, all = user_id(u), call('HGETALL', ledger)
  call('SADD', large, user)
  for i = 1, #all, 2 do
    if byte(all[i + 1], 8) % 128 ~= RETRACTED then call('ZADD', recency, '0', index_member(user, all[i], all[i + 1])) end
  end
end

-- These tables serve every user in turn, since a table for each would be most of the garbage. `writer` and
-- `write_at` tell whether the user has already written a target in this call, and where in `writes`.
local fields, writes, writer, write_at = {}, {}, {}, {}
local may_be_large, actors, shrunk_users, shrunk_targets, stale, done = {}, {}, {}, {}, 0, 0

-- Actions have no count for each user that would tell a large ledger. Its size is asked at random instead,
-- about 32 times while it grows by `large_ledger` entries.
local size_stride, size_turn = large_ledger / 32, tonumber(token, 16)
local function note_actor(u, entry_count)
  actors[#actors + 1] = user_id(u)
  if (size_turn + u) % size_stride < entry_count then may_be_large[u] = true end
end

-- In a live stream most users have one event in a call, and it is new. That takes one command.
local function add_if_new(u)
  local target, new = entry_targets[done + 1], sub(entries, 8 * done + 1, 8 * done + 8)
  local code = byte(new, 8) % 128
  if code == RETRACTED or code == ERASE or (pruned > 0 and time_of(new) < pruned) then return false end
  if call('HSETNX', KEYS[FIXED_KEYS + u], target_fields[target < 0 and -target or target], new) == 0 then return false end
  if code >= FIRST_ACTION_CODE then note_actor(u, 1) end
  done = done + 1
  return true
end

local function apply_entries(u)
  local ledger, size = KEYS[FIXED_KEYS + u], sizes[u]
  local forget_time, forget_partition
  if user_markers[u] then forget_time, forget_partition = read_marker(user_markers[u]) end
  local indexed_user = is_large[u] == 1 and user_id(u)
  for i = 1, size do
    local target = entry_targets[done + i]
    fields[i] = target_fields[target < 0 and -target or target]
  end
  local stored = call('HMGET', ledger, unpack(fields, 1, size))

  local written, acts, retracts, erases = 0, false, false, false
  for i = 1, size do
    done = done + 1
    local target, field, old, new = entry_targets[done], fields[i], stored[i], sub(entries, 8 * done - 7, 8 * done)
    local code, is_timed = byte(new, 8) % 128, target > 0
    if not is_timed then target = -target end
    if writer[target] == u then old = writes[write_at[target]] end
    -- Entries from before this time are covered by a `forget` or a `prune`.
    local covered_before = is_action[target] and pruned or 0
    if forget_time and forget_time >= covered_before then covered_before = forget_time + 1 end

    local wins
    if code == ERASE then
      wins = old and time_of(old) < covered_before
    else
      if not is_timed and (old or forget_time) then
        local sent = new
        if forget_partition == partition_of(new) and time_of(new) <= forget_time then
          new = with_time(new, forget_time + 1)
        end
        new = placed_after(new, old)
        if new ~= sent and adds_to_trend(code) then
          correct_trend(target, time_of(sent), -1)
          correct_trend(target, time_of(new), 1)
        end
      end
      wins = (covered_before == 0 or time_of(new) >= covered_before) and (not old or overrules(new, old))
      if not wins then
        stale = stale + 1
        if code ~= RETRACTED then subtract(u, target, new, code) end
      end
    end

    if wins then
      local old_code = old and byte(old, 8) % 128 or RETRACTED
      if old_code ~= RETRACTED then
        subtract(u, target, old, old_code)
        if indexed_user then call('ZREM', recency, index_member(indexed_user, field, old)) end
        if code == RETRACTED or code == ERASE then shrunk_users[u], shrunk_targets[target] = true, true end
      end
      if code == ERASE then
        erases = true
        call('HDEL', ledger, field)
      else
        if writer[target] ~= u then
          writes[written + 1], written = field, written + 2
          writer[target], write_at[target] = u, written
        end
        writes[write_at[target]] = new
        if code == RETRACTED then
          retracts = true
        else
          if code >= FIRST_ACTION_CODE then acts = true end
          if indexed_user then call('ZADD', recency, '0', index_member(indexed_user, field, new)) end
        end
      end
    end
  end
  if written > 0 then call('HSET', ledger, unpack(writes, 1, written)) end

  if acts then note_actor(u, size) end
  if retracts then
    may_be_large[u] = true
    call('SADD', retractors, user_id(u))
  end
  if erases and call('EXISTS', ledger) == 0 then
    call('SREM', retractors, user_id(u))
    call('SREM', large, user_id(u))
  end
end

for u = 1, user_count do
  if sizes[u] > 1 or user_markers[u] or is_large[u] == 1 or not add_if_new(u) then apply_entries(u) end
end
local new_ids = #actors > 0 and call('SADD', users, unpack(actors)) or 0

local COUNTS = FIXED_KEYS + user_count
local new_counts, listed, ratings, actions = {}, 0, 0, 0
cells, differences = corrected(cells, differences, corrections)
for i = 1, #cells do
  local difference, code = differences[i], cells[i] % 128
  local owner = (cells[i] - code) / 128
  local count = adjust(KEYS[COUNTS + owner], labels[code], difference)
  if owner > user_count then
    local item = item_ids[owner - user_count]
    if count == difference then new_ids = new_ids + call('SADD', items, item) end
    new_counts[listed + 1], new_counts[listed + 2], new_counts[listed + 3], listed = item, code - 1, count, listed + 3
    if code >= FIRST_ACTION_CODE then actions = actions + difference end
  else
    if count == difference then new_ids = new_ids + call('SADD', users, user_id(owner)) end
    ratings = ratings + difference
    -- A ledger of ratings alone cannot be large unless one of its counts is, which saves most calls of HLEN.
    if count * levels >= large_ledger then may_be_large[owner] = true end
  end
end

for u in pairs(may_be_large) do
  if is_large[u] ~= 1 then index_if_large(u) end
end
for u in pairs(shrunk_users) do relist_user(user_id(u), KEYS[COUNTS + u], KEYS[FIXED_KEYS + u]) end
for target in pairs(shrunk_targets) do
  relist_item(item_ids[target], KEYS[COUNTS + user_count + target], KEYS[COUNTS + user_count + #item_ids + target])
end

local news, size, stale_values = apply_catalogue({unpack(KEYS, #KEYS - 3)}, catalogue, ARGV[4])
local changes = {new_counts, news[1], news[2], news[3], news[4], size}
if write_trend then
  changes[7], changes[8], changes[10], size = write_trend(item_ids)
  changes[9], changes[6] = size > 0 and item_ids or {}, changes[6] + math.max(math.ceil(size / 2), listed / 3)
end
if changes[6] > 0 then announce(token, changes) end

for name, difference in pairs({ratings = ratings, actions = actions, events = events, rejected = rejected}) do
  if difference ~= 0 then call('HINCRBY', totals, name, as_text[difference]) end
end

local rebuilding = call('EXISTS', rebuild) == 1
for _, move in ipairs(moves) do
  if move[3] ~= move[2] then call('HSET', positions, move[1], move[3]) end
  if rebuilding and move[4] >= tonumber(call('HGET', rebuild, move[1]) or 0) then
    call('HDEL', rebuild, move[1])
  end
end
return {stale + stale_values, new_ids}
