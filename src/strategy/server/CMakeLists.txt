target_sources(tensorlite_cluster PRIVATE
  admission.cpp attempt.cpp client.cpp gradient_sum.cpp ledger.cpp mirror.cpp outbox.cpp
  parameter_server.cpp protocol.cpp roster.cpp round.cpp server.cpp server_team.cpp
  server_team_state.cpp session.cpp store.cpp stripe.cpp)
