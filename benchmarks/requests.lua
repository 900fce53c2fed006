-- For wrk: PATH with its %d replaced by a random user below USERS. With a BODY, that has the %d and is posted.
-- Arguments: USERS PAUSE_MS PATH [BODY]. Prints one line of JSON.
function init(args)
  users, pause, path, body = tonumber(args[1]), tonumber(args[2]), args[3], args[4]
  if pause > 0 then
    delay = function() return math.floor(2 * pause * math.random() + 0.5) end
  end
end

if os.getenv("PACED") then
  delay = function() return 0 end  -- wrk looks for it before init
end

function request()
  local user = math.random(users) - 1
  if body then return wrk.format("POST", path, nil, body:format(user)) end
  return wrk.format("GET", path:format(user))
end

function done(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout
  print(string.format('{"rate": %f, "p99": %f, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, failed))
end
