#pragma once

#include <ctime>
#include <iostream>
#include <string>

// Answers the orders that turns.py describes. Both functions take the name of the row.
template <class TimedRound, class Checksum>
void serve_turns(TimedRound timed_round, Checksum checksum) {
  std::string row;
  for (std::string order; std::cin >> order;) {
    if (order == "prepare") {
      std::cin >> row;
      std::cout << "ready";
    } else if (order == "round") {
      std::cout << timed_round(row);
    } else if (order == "cpu") {
      std::cout << static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    } else {
      std::cout << std::hex << checksum(row);
    }
    std::cout << '\n' << std::flush;
  }
}
