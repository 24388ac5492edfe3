from aucsketch.drift.betting import plain_bet

bet = plain_bet
