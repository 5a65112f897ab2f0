target_sources(tensorlite_cluster PRIVATE
  admission.cpp
  attempt.cpp
  client.cpp
  gradient_sum.cpp
  grpc.cpp
  ledger.cpp
  listening_address.cpp
  mirror.cpp
  outbox.cpp
  parameter_server.cpp
  roster.cpp
  round.cpp
  server.cpp
  server_team.cpp
  server_team_state.cpp
  session.cpp
  store.cpp
  stripe.cpp
)
target_link_libraries(tensorlite_cluster PRIVATE gRPC::grpc++ OpenSSL::SSL)
